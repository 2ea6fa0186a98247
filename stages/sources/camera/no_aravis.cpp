#include "stages/sources/camera/camera.h"

namespace framewire::camera {

void require_aravis() {
  throw RunError(
      "the camera step needs Aravis, and this framewire was built without it; install libaravis-dev, and "
      "build again with -DFRAMEWIRE_ARAVIS=ON");
}

std::unique_ptr<Camera> open_camera(const StepConfig& /*config*/) {
  require_aravis();
  return nullptr;
}

}  // namespace framewire::camera
