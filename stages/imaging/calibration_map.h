#pragma once

#include <vector>

#include "stages/formats/frame_file.h"

namespace framewire::imaging {

struct CalibrationMap : FrameFileSpec {
  /// What its key `invalid` says.
  TextMap attributes{};
};

/// A CalibrationMap, from a path or from a map of `path`, `invalid` and the keys of FrameFileSpec.
KeyKind calibration_map_kind();

/// Throws an InputError for a recording that is unfinished, or in which only some frames lack a band.
FrameFile open_finished(const FrameFileSpec& map);
/// Of the bytes of its frames, so it is the same in any format.
std::string hash_of_map(const FrameFileSpec& map);

/// Throws an InputError unless the file holds real frames the size of one plane of `frames`.
void check_map(const FrameFileSpec& map, const FrameFormat& frames);

/// The mean of each pixel's valid values, or of their magnitudes. NaN where it has none.
std::vector<double> load_map(const CalibrationMap& map, const FrameFormat& frames, bool magnitudes = false);

}  // namespace framewire::imaging
