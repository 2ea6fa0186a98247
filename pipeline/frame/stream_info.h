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
  /// This node's config, for recordings that keep it.
  std::string config_text{};
};

/// What identifies one frame.
struct FrameStamp {
  std::uint64_t id = 0;
  /// Capture time, in UTC.
  std::int64_t time_ns = 0;
  /// A bit for each band whose rows were filled in, as its sender was late or lost.
  std::uint32_t missing_bands = 0;
};

struct RecordedFrames {
  RangeSet ids;
  /// Those that lack a band.
  RangeSet incomplete;
};

/// The start of a stream, as far as it was settled before this process saw it.
struct Earlier {
  /// No frame below this is still to be processed.
  std::uint64_t floor = 0;
  Tally tally{};
  /// The frames that need not come again, above the floor too.
  RecordedFrames recorded{};
};

}  // namespace framewire
