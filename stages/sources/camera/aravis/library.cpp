#include "stages/sources/camera/aravis/library.h"

#include <fmt/core.h>

#include "pipeline/base/core/text.h"
#include "stages/sources/camera/camera.h"

namespace framewire::camera {

SharedLibrary AravisLibrary::open() {
  SharedLibrary library("libaravis-0.8.so.0");
  if (library.loaded()) return library;
  throw RunError(fmt::format(
      "the camera step needs Aravis, which cannot be loaded ({}); install libaravis-0.8-0, or add "
      "its folder to LD_LIBRARY_PATH",
      library.why_not_loaded()));
}

const AravisLibrary& aravis() {
  static const AravisLibrary library;
  return library;
}

void require_aravis() { aravis(); }

void throw_if_set(GError* error) {
  if (error == nullptr) return;
  const std::unique_ptr<GError, void (*)(GError*)> owner(error, aravis().g_error_free);
  const bool unanswered = error->code == ARV_DEVICE_ERROR_TIMEOUT ||
                          error->code == ARV_DEVICE_ERROR_NOT_CONNECTED ||
                          error->code == ARV_DEVICE_ERROR_TRANSFER_ERROR;
  if (unanswered && error->domain == aravis().arv_device_error_quark())
    throw Unreachable(fmt::format("it does not answer ({})", text_of(error->message)));
  throw InputError(text_of(error->message));
}

std::string text_of(const char* text) { return text != nullptr ? printable(text) : ""; }

}  // namespace framewire::camera
