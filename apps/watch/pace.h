#pragma once

#include "pipeline/engine/status/limit.h"
#include "pipeline/engine/status/status_board.h"

namespace framewire {

/// How a node has fared between two looks at its board.
struct Pace {
  double frames_per_s = 0;
  double gbit_s = 0;
  double drops_per_s = 0;
  StepPaces steps;
  /// While frames can flow.
  std::optional<Limit> limit;
  std::optional<double> seconds_left;
};

Pace pace_between(const StatusBoard::Snapshot& before, const StatusBoard::Snapshot& now);

/// Whether a stream is running and has been set up.
inline bool is_flowing(const StatusBoard::Snapshot& now) { return now.progress.slots > 0; }
/// How many frames this node will have counted at the stream's end, if that is known.
std::optional<std::uint64_t> expected_frames(const StreamInfo& stream);

}  // namespace framewire
