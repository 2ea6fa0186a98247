#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "pipeline/plan/plan.h"

namespace framewire {

/// A run of operations in one place, which the graph treats as one node.
class Segment {
 public:
  struct Stage {
    const Plan::Operation* operation = nullptr;
    std::string label;
    /// Null for a copy.
    std::unique_ptr<Transform> transform;
    Ring scratch;
    Launch launch;
    std::size_t input_bytes = 0;
    /// Counted on the CPU only.
    Duration busy{};
  };

  /// `rings` has one for each of the plan's values; `device` is where the operations run.
  Segment(const Plan& plan, std::span<const Plan::Operation> operations, const std::vector<Ring>& rings,
          Device& device);

  Device& device() const { return *device_; }
  const std::vector<Stage>& stages() const { return stages_; }
  std::string label() const;
  /// All are behind the same gate, and only this one can be a gate.
  const Plan::Operation& last_operation() const { return *stages_.back().operation; }
  /// The most bytes that any stage reads.
  std::size_t largest_input() const;
  /// The stage that cannot be queued ahead of its frame, if any.
  const Stage* doorbell_obstacle() const;

  void enqueue(Stream& stream, const Descriptor& frame);
  /// For a frame that will be described at `doorbell` before the work starts.
  void enqueue_ahead(Stream& stream, const Descriptor* doorbell);
  /// Loads the kernels, since a first launch may wait for the whole GPU.
  void warm_up();

 private:
  Device* device_;
  std::vector<Stage> stages_;
};

}  // namespace framewire
