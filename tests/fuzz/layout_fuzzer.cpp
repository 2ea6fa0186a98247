// A peer's attributes, a line NAME=VALUE for each. Those that a layout accepts must give a file.
#include "framewire/error.h"
#include "pipeline/base/core/log.h"
#include "pipeline/base/core/text.h"
#include "stages/diffraction/experiment.h"
#include "stages/formats/hdf5/skeleton.h"
#include "tests/fuzz/fuzzer.h"

namespace framewire {
namespace {

std::shared_ptr<const nexus::Application> accepted_as(nexus::Layout layout, const StreamInfo& stream) try {
  return nexus::Application::for_recording(layout, stream, "write");
} catch (const InputError&) {
  return nullptr;
}

void fuzz_layout(std::span<const std::byte> bytes) {
  log::set_level(log::Level::error);
  StreamInfo stream{.attributes = {{kLiveDetectorAttribute, "1"}},
                    .format = {{4, 6}, DType::u16},
                    .fields = {{kAngleField}, {"sample_x"}}};
  for (const std::string& line : split({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, '\n')) {
    if (const std::size_t sign = line.find('='); sign != std::string::npos)
      stream.attributes[line.substr(0, sign)] = line.substr(sign + 1);
  }
  for (const nexus::Layout layout : {nexus::Layout::nxmx, nexus::Layout::nxtomo})
    hdf5::make_skeleton(stream, {.application = accepted_as(layout, stream)});
}

}  // namespace
}  // namespace framewire

FRAMEWIRE_FUZZ(fuzz_layout)
