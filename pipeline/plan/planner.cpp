#include "pipeline/plan/planner.h"

#include <algorithm>
#include <span>

#include "pipeline/plan/roles.h"
#include "pipeline/step/stream_validity.h"

namespace framewire {
namespace {

/// One lane each for a copy in, a kernel, a copy out and a sink; more where they cost little.
std::uint32_t usual_lanes(std::size_t lane_bytes) {
  return static_cast<std::uint32_t>(
      std::clamp<std::size_t>(16 * kMiB / std::max<std::size_t>(lane_bytes, 1), 4, kMaxSlots));
}

class Planner {
 public:
  Planner(std::shared_ptr<const PipelineConfig> config, bool use_gpu) : config_(*config) {
    plan_.config = std::move(config);
    plan_.uses_gpu = use_gpu;
  }

  Plan build(const FrameFormat& format, const GpuProperties* gpu) {
    add_value(config_.source().name + " ring", format, source_on_gpu());
    plan_.steps.emplace_back();
    for (std::size_t index = 1; index < config_.steps.size(); ++index) {
      config_.steps[index].type->role() == Role::sink ? add_sink(index) : add_transform(index);
    }
    if (config_.settings.fuse) {
      for (const FusionRule& rule : config_.registry->fusion_rules()) rule(plan_);
    }
    allow_for_invalid_pixels();
    size_rings(gpu);
    return std::move(plan_);
  }

 private:
  bool source_on_gpu() const {
    const auto placement = config_.source_type().placement(config_.source());
    if (placement != SourceType::Placement::with_steps) return placement == SourceType::Placement::gpu;
    return plan_.uses_gpu;
  }

  std::size_t add_value(std::string label, FrameFormat format, bool on_gpu) {
    const Memory host = plan_.uses_gpu ? Memory::pinned : Memory::host;
    plan_.values.push_back({std::move(label), std::move(format), on_gpu ? Memory::gpu : host});
    return plan_.values.size() - 1;
  }

  /// `value`, or a copy of it that is on the side asked for.
  std::size_t brought_to(std::size_t value, bool on_gpu, std::optional<std::size_t> behind) {
    if ((plan_.values[value].memory == Memory::gpu) == on_gpu) return value;
    for (const Plan::Operation& operation : plan_.operations) {
      const bool is_made = !operation.behind || operation.behind == behind;
      if (operation.type == nullptr && operation.input == value && is_made) return operation.output.value();
    }
    const std::size_t copy =
        add_value("copy of " + plan_.values[value].label, plan_.values[value].format, on_gpu);
    plan_.operations.push_back({nullptr, {}, true, value, copy, std::nullopt, {}, behind});
    return copy;
  }

  void add_transform(std::size_t index) {
    const StepConfig& step = config_.steps[index];
    const std::size_t given = plan_.steps[step.from].output;
    Plan::Operation operation;
    operation.type = &transform_of(step);
    operation.steps = {index};
    operation.on_gpu = plan_.uses_gpu && operation.type->has_cuda_path();
    operation.behind = plan_.steps[step.from].behind;
    operation.input = brought_to(given, operation.on_gpu, operation.behind);
    operation.binding = operation.type->bind({&step}, plan_.values[operation.input].format);
    if (operation.binding.output) {
      operation.output = add_value(step.name + " output", *operation.binding.output, operation.on_gpu);
    }
    if (operation.binding.result_bytes > 0) {
      const std::size_t result =
          add_value(step.name + " results", {{operation.binding.result_bytes}, DType::u8}, false);
      operation.result = result;
      plan_.taps.push_back({index, result, operation.behind});
    }
    if (operation.binding.vetoes || operation.binding.gathers > 0) {
      operation.gate = plan_.gates.size();
      plan_.gates.push_back(
          {index, operation.behind, operation.binding.gathers, operation.result.value_or(0)});
    }
    plan_.steps.push_back({operation.input, operation.output.value_or(given),
                           operation.gate ? operation.gate : operation.behind});
    plan_.operations.push_back(std::move(operation));
  }

  void add_sink(std::size_t index) {
    const StepConfig& step = config_.steps[index];
    const SinkNeeds needs = sink_of(step).needs(step);
    const std::size_t given = plan_.steps[step.from].output;
    const auto behind = plan_.steps[step.from].behind;
    const std::size_t value = needs.reads_gpu_memory ? given : brought_to(given, false, behind);
    plan_.values[value].shareable |= needs.shareable;
    std::uint32_t& held = value == 0 ? held_slots_ : held_lanes_;
    held = std::max(held, needs.holds);
    plan_.taps.push_back({index, value, behind});
    plan_.steps.push_back({value, given, behind});
  }

  void allow_for_invalid_pixels() {
    for (Plan::Operation& operation : plan_.operations) {
      if (operation.type == nullptr) continue;
      const StepConfig& step = config_.steps[operation.steps.front()];
      operation.binding.constant_bytes += StreamValidity::bytes_for(step.attributes, step.input);
      // Work that is queued ahead cannot know which bands its frame will lack.
      operation.binding.obeys_doorbell &= !step.attributes.contains(kInvalidRowsAttribute);
    }
  }

  void size_rings(const GpuProperties* gpu) {
    const Plan::Value& ring = plan_.values.front();
    RingRequest request{ring.format, ring.memory, usual_slots(ring.format.bytes()), held_slots_, gpu};
    for (const Plan::Tap& tap : plan_.taps) {
      if (tap.value != 0) continue;
      const StepConfig& step = config_.steps[tap.step];
      if (auto limit = sink_of(step).ring_limit(step, request)) request.limits.push_back(std::move(*limit));
    }
    plan_.slots = config_.source_type().slots(config_.source(), request);
    std::size_t lane_bytes = 0;
    for (const Plan::Value& value : std::span(plan_.values).subspan(1))
      lane_bytes += value.stored ? value.format.bytes() : 0;
    for (const Plan::Operation& operation : plan_.operations) lane_bytes += operation.binding.scratch_bytes;
    // A frame keeps its lane until its last sink is done, whichever value that reads.
    const std::uint32_t usual = std::min(usual_lanes(lane_bytes), plan_.slots);
    plan_.lanes = config_.settings.lanes.value_or(std::max({usual, held_lanes_, held_slots_}));
  }

  const PipelineConfig& config_;
  Plan plan_;
  std::uint32_t held_slots_ = 0;
  std::uint32_t held_lanes_ = 0;
};

}  // namespace

std::uint32_t usual_slots(std::size_t frame_bytes) {
  if (frame_bytes > 64 * kMiB) return 4;
  return static_cast<std::uint32_t>(std::clamp<std::size_t>(32 * kMiB / frame_bytes, 8, 256));
}

bool could_use_gpu(const PipelineConfig& config) {
  const auto placement = config.source_type().placement(config.source());
  const bool nothing_follows = config.steps.size() == 1;
  return placement == SourceType::Placement::gpu || std::ranges::any_of(config.steps, is_cuda_transform) ||
         (placement == SourceType::Placement::with_steps && nothing_follows);
}

Plan make_plan(const PipelineConfig& config, const FrameFormat& format, bool use_gpu,
               const GpuProperties* gpu, const TextMap& attributes) {
  const auto bound = std::make_shared<PipelineConfig>(config);
  Problems problems;
  check_step(config.source(), problems, [&] { config.source_type().check_format(config.source(), format); });
  if (problems.count() == 0) check_chain(*bound, format, attributes, problems);
  problems.throw_if_any();
  return Planner(bound, use_gpu).build(format, gpu);
}

}  // namespace framewire
