#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pipeline/plan/pipeline_config.h"

namespace framewire {

/// Plain data: everything that a stream will allocate and run. Items refer to each other by index.
struct Plan {
  /// A buffer for each frame under way. Value 0 is the source's ring; the others have a slot for each lane.
  struct Value {
    std::string label;
    FrameFormat format;
    Memory memory = Memory::host;
    bool shareable = false;
    /// Cleared when fusion keeps the value in registers.
    bool stored = true;
  };

  /// A step that lets only some frames on. An item is `behind` the nearest gate that its frames must pass.
  struct Gate {
    std::size_t step = 0;
    std::optional<std::size_t> behind;
    /// So many frames make one. With 0 it is a veto, and decides by the value `result`.
    std::uint32_t gathers = 0;
    std::size_t result = 0;
  };

  /// A transform, or with no `type` a copy between host and GPU.
  struct Operation {
    const TransformType* type = nullptr;
    std::vector<std::size_t> steps;
    bool on_gpu = false;
    std::size_t input = 0;
    std::optional<std::size_t> output;
    std::optional<std::size_t> result;
    Binding binding;
    std::optional<std::size_t> behind{};
    /// The gate that it is.
    std::optional<std::size_t> gate{};
  };

  /// A sink, or the host side of a transform with results, and the value that it reads.
  struct Tap {
    std::size_t step = 0;
    std::size_t value = 0;
    std::optional<std::size_t> behind{};
  };

  /// The values that a step takes and passes on.
  struct Step {
    std::size_t input = 0;
    std::size_t output = 0;
    /// The gate that its output is behind.
    std::optional<std::size_t> behind{};
  };

  /// With each step's attributes filled in.
  std::shared_ptr<const PipelineConfig> config;
  bool uses_gpu = false;
  std::uint32_t slots = 0;
  std::uint32_t lanes = 0;
  std::vector<Step> steps;
  std::vector<Value> values;
  std::vector<Operation> operations;
  std::vector<Tap> taps;
  std::vector<Gate> gates;

  std::uint32_t slots_of(std::size_t value) const { return value == 0 ? slots : lanes; }
  StepGroup group_of(const Operation& operation) const;
  /// The names of its steps, joined by "+".
  std::string label_of(const Operation& operation) const;
  /// How many operations and taps read `value`.
  std::size_t readers_of(std::size_t value) const;
};

/// One line of a plan's memory.
struct Allocation {
  std::string label;
  Memory memory = Memory::host;
  std::size_t count = 1;
  std::size_t bytes_each = 0;
  /// Whether there is one for each slot of the source's ring.
  bool per_slot = false;
  /// Whether it exists only if the direct path to the GPU fails.
  bool fallback_only = false;

  std::size_t bytes() const { return count * bytes_each; }
};

std::vector<Allocation> allocations_of(const Plan& plan);

/// Throws an InputError, with the number of slots that would fit, if the plan needs more than is free.
void check_fit(const Plan& plan, std::size_t free_host_bytes, std::size_t free_gpu_bytes);

}  // namespace framewire
