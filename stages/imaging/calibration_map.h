#pragma once

#include <vector>

#include "stages/formats/frame_file.h"

namespace framewire::imaging {

/// A path, or a map of `path` and the keys of FrameFileSpec, which is the type.
ValueKind calibration_map_kind();

/// Throws an InputError unless the file holds real frames the size of one plane of `frames`.
void check_map(const FrameFileSpec& map, const FrameFormat& frames);

/// The mean of the file's frames, or of their magnitudes.
std::vector<double> load_map(const FrameFileSpec& map, const FrameFormat& frames, bool magnitudes = false);

}  // namespace framewire::imaging
