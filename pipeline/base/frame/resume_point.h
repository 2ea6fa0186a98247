// What a node has of a stream already, so that the stream can go on after a restart.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "framewire/attributes.h"
#include "pipeline/base/core/range_set.h"
#include "pipeline/base/core/tally.h"

namespace framewire {

/// Whether a recording is all that its node once acknowledged. The values are those on the wire.
enum class Doubt : std::uint8_t {
  none = 0,
  /// It has nothing, and cannot tell whether it ever had.
  blank = 1,
  lost_frames = 2,
};

struct RecordedFrames {
  RangeSet ids;
  /// Those that lack bands, by their field missing_bands.
  std::map<std::uint32_t, RangeSet> incomplete{};
  /// Frames that were dropped before they came, by reason.
  std::map<std::string, RangeSet> dropped{};
  Doubt doubt = Doubt::none;
  /// Whether the stream has ended well before.
  bool finished = false;
  /// What stands for each band's source, by the band's number.
  TextMap bands{};
};

/// The start of a stream, as far as it was settled before this process saw it.
struct ResumePoint {
  /// No frame below this is still to be processed.
  std::uint64_t floor = 0;
  Tally tally{};
  /// The frames that need not come again, above the floor too.
  RecordedFrames recorded{};
  /// Whether frames may have been completed that `recorded` lacks.
  bool sparse = true;
  /// How many frames some sinks have and others lack.
  std::uint64_t half_recorded = 0;
  /// Whether the floor is a sender's, which will name higher ones as it hears what became of its frames.
  bool from_sender = false;
  /// The stream has IDs up to here at least, though some may be neither below the floor nor to come.
  std::uint64_t next_id = 0;
};

}  // namespace framewire
