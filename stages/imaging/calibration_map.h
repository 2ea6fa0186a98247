#pragma once

#include <vector>

#include "framewire/invalid_pixels.h"
#include "pipeline/base/core/content_hash.h"
#include "stages/formats/frame_file.h"

namespace framewire::imaging {

struct CalibrationMap : FrameFileSpec {
  /// What its key `invalid` says.
  TextMap attributes{};
};

/// A CalibrationMap, from a path or from a map of `path`, `invalid` and the keys of FrameFileSpec.
KeyKind calibration_map_kind();

/// Throws an InputError for a recording that is unfinished, or unless it `may_lack_bands`, one in which only
/// some frames lack a band.
FrameFile open_finished(const FrameFileSpec& map, bool may_lack_bands = false);
/// Of the bytes of its frames, so it is the same in any format.
std::string hash_of_map(const FrameFileSpec& map);
void add_frames(ContentHash& hash, FrameFile& file);

/// Throws an InputError unless the file holds real frames the size of one plane of `frames`.
void check_map(const FrameFileSpec& map, const FrameFormat& frames);

/// Of `file`, which is `map` opened.
StreamValidity validity_of(const CalibrationMap& map, const FrameFile& file);

/// Calls `take(frame, place, value)` for each valid pixel of `file`, whose type is `Pixel`.
template <class Pixel, class Take>
void each_valid_pixel(const CalibrationMap& map, FrameFile& file, Take take) {
  const StreamValidity all = validity_of(map, file);
  std::vector<Pixel> frame(file.format().elements());
  for (std::uint64_t index = 0; index < file.frames(); ++index) {
    file.read(index, reinterpret_cast<std::byte*>(frame.data()));
    const Validity validity = all.in_frame(file.missing_bands(index));
    for (std::uint32_t i = 0; i < frame.size(); ++i) {
      if (!validity.is_invalid(frame[i], i)) take(index, i, frame[i]);
    }
  }
}

/// The mean of each pixel's valid values, or of their magnitudes. NaN where it has none.
std::vector<double> load_map(const CalibrationMap& map, const FrameFormat& frames, bool magnitudes = false);

}  // namespace framewire::imaging
