#pragma once

#include <memory>
#include <span>

#include "pipeline/base/core/clock.h"
#include "pipeline/engine/graph/lane.h"
#include "pipeline/engine/plan/batches.h"

namespace framewire {

/// One of a plan's segments, with its transforms made.
class Segment {
 public:
  using Place = Plan::Operation::Place;

  struct Stage {
    const Plan::Operation* operation = nullptr;
    std::string label;
    /// Null for a copy.
    std::unique_ptr<Transform> transform;
    Ring scratch;
    Launch launch;
    std::size_t input_bytes = 0;
    /// For a copy that is paced, or 0.
    std::uint64_t copy_ns = 0;
    std::vector<std::pair<const FrameFormat*, Operand>> tables;
  };

  /// `rings` has one for each of the plan's values. `device` is the node's, and `cpu` is for the host's
  /// operations.
  Segment(const Plan& plan, std::size_t index, const std::vector<Ring>& rings, std::vector<Lane>& lanes,
          Device& device, Device& cpu);

  Device& device() const { return *device_; }
  const std::vector<Stage>& stages() const { return stages_; }
  std::string label() const;
  /// All are in the same place and behind the same gate. One that is a gate is alone.
  const Plan::Operation& operation() const { return *stages_.front().operation; }
  /// Whether each frame's work must be over before the next one's begins.
  bool is_ordered() const { return operation().binding.ordered || operation().binding.gathers > 0; }
  bool is_reentrant() const { return operation().binding.reentrant && !is_ordered(); }
  Batching batching() const { return batching_; }
  /// The most bytes that any stage reads.
  std::size_t largest_input() const;
  /// The stage that cannot be queued ahead of its frame, if any.
  const Stage* doorbell_obstacle() const;

  /// Gives its launches their stamps and lengths, and empties their tables. Call before each of the next two.
  void begin(std::uint32_t lane);
  /// On the CPU.
  void run(const Descriptor& frame);
  void enqueue(Stream& stream, const Descriptor& frame) { enqueue_together(stream, {&frame, 1}); }
  /// Each stage in turn, for all the frames.
  void enqueue_together(Stream& stream, std::span<const Descriptor> frames);
  /// For a frame that will be described at `doorbell` before the work starts.
  void enqueue_ahead(Stream& stream, const Descriptor* doorbell);
  /// When the GPU has done the frame's work. Throws if that found the frame bad.
  void complete(const Descriptor& frame);
  /// Loads the kernels, since a first launch may wait for the whole GPU.
  void warm_up();

  /// While no launch is under way: `step` has other live keys in `config`, which must outlive this.
  void take_keys(const PipelineConfig& config, std::size_t step);

 private:
  std::unique_ptr<Transform> make_transform(const Plan::Operation& operation, const StepGroup& group) const;
  Launch launch_for(const Stage& stage, const Descriptor& frame) const;

  const Plan* plan_;
  std::vector<Lane>* lanes_;
  Device* device_;
  Batching batching_;
  std::vector<Stage> stages_;
  /// Kept, so that a launch allocates nothing.
  std::vector<Launch> launches_;
};

}  // namespace framewire
