#pragma once

#include <memory>
#include <vector>

#include "pipeline/engine/graph/segment.h"
#include "pipeline/engine/step/running.h"

namespace framewire {

/// A plan made real: its memory, transforms and sinks.
struct Pipeline {
  Pipeline(Plan made_plan, Device& device);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  /// Makes a sink for each tap, and waits for their peers. Returns false if the run was stopped first.
  bool open_sinks(const StreamInfo& stream, const StepContext& context);
  FrameSink& sink(std::size_t tap) const { return sinks[tap]->running(); }

  const Plan plan;
  /// The plan's config, once some live key has been changed.
  std::optional<PipelineConfig> changed_config;
  std::unique_ptr<Device> cpu;
  /// One for each of the plan's values, lanes, segments and taps.
  std::vector<Ring> rings;
  std::vector<Lane> lanes;
  std::vector<Segment> segments;
  std::vector<std::unique_ptr<Sink>> sinks;
  /// For all the sinks together.
  Downstream downstream;
  /// Whether some sink may keep frames until it has had its end().
  bool sinks_hold_frames = false;
  /// By gate: the sinks behind it have all that they are to have of the frames below this ID.
  std::vector<std::uint64_t> resumes_at;
  /// By gate: where the sums end that some sink has already. Made again for another, they must end there too.
  std::vector<RangeSet> group_ends;

 private:
  void prepare_transforms(const StreamInfo& stream);
  StreamInfo stream_at(const Plan::Tap& tap, const StreamInfo& stream) const;
  void find_resume_point(const StreamInfo& stream);
};

}  // namespace framewire
