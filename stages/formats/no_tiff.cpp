// Stands in for the TIFF format in a build without libtiff.
#include "pipeline/base/core/error.h"
#include "stages/formats/tiff.h"

namespace framewire {
namespace {

[[noreturn]] void refuse() {
  throw InputError("this framewire was built without TIFF; use .npy, or build with -DFRAMEWIRE_TIFF=ON");
}

}  // namespace

std::unique_ptr<ArrayReader> read_tiff(InputFile /*file*/, bool /*ome_sets*/,
                                       const std::shared_ptr<InputWatch>& /*watch*/) {
  refuse();
}

std::vector<std::filesystem::path> tiff_files(const std::filesystem::path& path) { return {path}; }

void check_tiff_can_hold(const FrameFormat& /*format*/) { refuse(); }

void end_tiff(OutputFile& /*file*/) { refuse(); }

WholeFrames whole_tiff_frames(OutputFile& /*file*/, const FrameFormat& /*format*/, std::uint64_t /*limit*/) {
  refuse();
}

std::unique_ptr<ArrayWriter> write_tiff(OutputFile& /*file*/, const FrameFormat& /*format*/,
                                        std::optional<std::uint64_t> /*frames*/) {
  refuse();
}

}  // namespace framewire
