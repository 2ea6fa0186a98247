#pragma once

#include <memory>
#include <vector>

#include "pipeline/engine/segment.h"

namespace framewire {

/// A plan made real: its memory, transforms and sinks.
struct Assembly {
  Assembly(Plan made_plan, Device& device);
  Assembly(const Assembly&) = delete;
  Assembly& operator=(const Assembly&) = delete;

  /// Makes a sink for each tap, which may wait for peers. Returns false if the run was stopped first.
  bool open_sinks(const StreamInfo& stream, const StepContext& context);

  const Plan plan;
  std::unique_ptr<Device> cpu;
  /// One for each of the plan's values.
  std::vector<Ring> rings;
  std::vector<Segment> segments;
  /// One for each of the plan's taps.
  std::vector<std::unique_ptr<Sink>> sinks;
  /// For all the sinks together.
  Downstream downstream;
  /// Whether some sink may keep frames until it has had its end().
  bool sinks_hold_frames = false;
  /// By gate: the sinks behind it have all that they are to have of the frames below this ID.
  std::vector<std::uint64_t> resumes_at;
  /// By gate: where the sums end that some sink has already. Made again for another, they must end there too.
  std::vector<RangeSet> group_ends;
};

}  // namespace framewire
