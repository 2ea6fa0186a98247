// The steps of a Graph, as the real planner and engine take them. They note what happens to them.
#pragma once

#include <map>
#include <set>

#include "pipeline/engine/plan/pipeline_config.h"
#include "pipeline/engine/step/running.h"
#include "tests/scheduling/graph.h"

namespace framewire::scheduling {

/// What one step has seen.
struct Witness {
  /// In the order that its work on them began.
  std::vector<Reading> readings;
  /// The sizes of its launches of several frames.
  std::vector<std::size_t> batches;
  /// It throws on this frame, or on the next that it gets.
  std::optional<std::uint64_t> fails_from;

  // For a sink.
  struct Held {
    FrameRef frame;
    std::uint64_t value = 0;
    bool decided = false;
  };
  std::vector<Held> held;
  std::multiset<std::uint64_t> skipped;
  std::map<std::uint64_t, Fate> fates;
  bool ended = false;
};

struct SimulatedSteps {
  SimulatedSteps(const Graph& graph, std::vector<Witness>& witnesses);

  std::vector<std::unique_ptr<StepType>> types;
  Registry registry;
  PipelineConfig config;
};

inline const FrameFormat one_number{{1}, DType::u64};
inline const Field source_field{"tag", DType::u64};

inline std::string name_of_step(std::size_t step) { return "s" + std::to_string(step); }

}  // namespace framewire::scheduling
