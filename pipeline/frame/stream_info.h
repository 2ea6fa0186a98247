#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "pipeline/core/range_set.h"
#include "pipeline/core/tally.h"
#include "pipeline/frame/attributes.h"
#include "pipeline/frame/format.h"

namespace framewire {

using StreamIdentity = std::array<std::uint64_t, 2>;

/// One acquisition.
struct StreamInfo {
  /// Tells a stream that is resumed from a new one of the same name.
  StreamIdentity identity{};
  std::string name;
  /// The user's own labels.
  TextMap metadata;
  /// Facts that steps need, such as the units of the axes.
  TextMap attributes;
  FrameFormat format;
  std::uint64_t first_id = 0;
  std::optional<std::uint64_t> expected_frames;
  /// Whether it can come again after this process has died, to be taken up where it stopped.
  bool resumable = false;
  /// Whether frames of it were acknowledged before, which its source may no longer have.
  bool continued = false;

  // The rest is this node's own, and does not travel.
  /// When it began the stream, in UTC, and how many it had begun earlier in that second.
  std::int64_t started_ns = 0;
  std::uint32_t earlier_that_second = 0;
  /// Counts its streams from 1.
  std::uint64_t number = 1;
  /// Differs whenever the transforms that its frames have been through, or their input files, do.
  /// 0 with none.
  std::uint64_t recipe = 0;
  /// Differs whenever the keys of those transforms do, or of the step that sees it if that makes a table.
  std::uint64_t steps = 0;
  /// Whether a step that lets only some frames on comes before the one that sees it.
  bool gated = false;
  /// This node's config, for recordings that keep it.
  std::string config_text{};
  /// If its source was retuned, the frequency in Hz of the IDs below each key, or 0 where none is known. The
  /// keys count from `first_id`, and each pass of a loop begins again.
  std::map<std::uint64_t, double> carriers{};
};

/// What identifies one frame.
struct FrameStamp {
  std::uint64_t id = 0;
  /// Capture time, in UTC.
  std::int64_t time_ns = 0;
  /// A bit for each band whose rows were filled in, as its sender was late or lost.
  std::uint32_t missing_bands = 0;
};

/// Whether a recording is all that its node once acknowledged. The values are those on the wire.
enum class Doubt : std::uint8_t {
  none = 0,
  /// It has nothing, and cannot tell whether it ever had.
  blank = 1,
  lost_frames = 2,
};

struct RecordedFrames {
  RangeSet ids;
  /// Those that lack bands, by FrameStamp::missing_bands.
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
struct Earlier {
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
