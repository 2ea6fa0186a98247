#pragma once

#include <filesystem>

#include "pipeline/base/frame/resume_point.h"
#include "pipeline/engine/step/recording_sink.h"

namespace framewire {

/// A sender that has lived on can only send again what it still holds, which is among the latest.
inline bool needs_every_id(const StreamInfo& stream) {
  return !stream.continued || stream.attributes.contains(kBandsAttribute);
}

/// Adds frames that were found in a recording.
void add_recorded(RecordedFrames& frames, const StreamInfo& stream, Range ids, std::uint32_t missing_bands);

struct WholeRows {
  std::uint64_t count = 0;
  /// Where the last of them ends, or 0 with none.
  std::uint64_t bytes = 0;
  std::uint64_t last_frame = 0;
  std::uint64_t rows_of_last_frame = 0;
};

/// Reads at most `limit` rows of a .csv or .jsonl table whose rows begin with a frame's
/// ID, and adds those to `frames`. A torn last row is left out, and a missing file has none.
/// Throws an InputError if it is no such table.
WholeRows read_recorded_rows(const std::filesystem::path& path, const StreamInfo& stream,
                             RecordedFrames& frames, std::uint64_t limit = UINT64_MAX);

}  // namespace framewire
