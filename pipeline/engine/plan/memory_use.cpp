#include <fmt/core.h>

#include "pipeline/base/core/text.h"
#include "pipeline/engine/plan/plan.h"
#include "pipeline/engine/plan/roles.h"
#include "pipeline/engine/step/landing_ring.h"

namespace framewire {
namespace {

Allocation ring_of(const Plan& plan, std::size_t value) {
  const Plan::Value& held = plan.values[value];
  return {held.label, held.memory, plan.slots_of(value), Ring::stride_for(held.format.bytes()), value == 0};
}

void add_staging(std::vector<Allocation>& all, const Plan& plan, const StepConfig& step, std::size_t value,
                 Staging staging) {
  if (staging == Staging::never || plan.values[value].memory != Memory::gpu) return;
  Allocation& added = all.emplace_back(ring_of(plan, value));
  added.label = step.name + " staging";
  added.memory = Memory::pinned;
  added.fallback_only = staging == Staging::as_fallback;
}

void add_source_rings(std::vector<Allocation>& all, const Plan& plan) {
  const StepConfig& step = plan.config->source();
  const SourceType& type = plan.config->source_type();
  const Staging staging = type.staging(step);
  const auto* lander = dynamic_cast<const HasLandingRing*>(&type);
  if (lander == nullptr) return add_staging(all, plan, step, 0, staging);
  const HasLandingRing::Size size = lander->landing_ring(step, plan.slots);
  const auto add = [&](Memory memory, bool fallback_only) {
    all.push_back(
        {step.name + " landing", memory, size.slots, size.stride, size.slots == plan.slots, fallback_only});
  };
  if (plan.values.front().memory != Memory::gpu) return add(Memory::host, false);
  if (staging != Staging::always) add(Memory::gpu, false);
  if (staging != Staging::never) add(Memory::pinned, staging == Staging::as_fallback);
}

/// A link that sends frames as they are decodes them for a receiver that takes no compressed ones.
void add_arrays(std::vector<Allocation>& all, const Plan& plan, const StepConfig& step, std::size_t value) {
  const SinkNeeds needs = sink_of(step).needs(step);
  const FrameFormat& format = plan.values[value].format;
  if (needs.staging == Staging::never || needs.codec || !format.is_compressed()) return;
  all.push_back({step.name + " arrays", Memory::host, plan.slots_of(value),
                 Ring::stride_for(format.with(Codec::none).bytes()), value == 0, /*fallback_only=*/true});
}

void check_fit_in(const Plan& plan, bool on_gpu, std::size_t free_bytes) {
  std::size_t fixed = 0;
  std::size_t per_slot = 0;
  for (const Allocation& allocation : allocations_of(plan)) {
    if (allocation.fallback_only || (allocation.memory == Memory::gpu) != on_gpu) continue;
    per_slot += allocation.per_slot ? allocation.bytes_each : 0;
    fixed += allocation.per_slot ? 0 : allocation.bytes();
  }
  const std::size_t needed = fixed + per_slot * plan.slots;
  if (needed <= free_bytes) return;
  const std::size_t fitting = per_slot > 0 && free_bytes > fixed ? (free_bytes - fixed) / per_slot : 0;
  throw InputError(
      fmt::format("a ring of {} slots and {} lanes need {} of {} memory, and {} is free; {}", plan.slots,
                  plan.lanes, human_bytes(needed), on_gpu ? "GPU" : "host", human_bytes(free_bytes),
                  fitting > 0 ? fmt::format("{} slots would fit", fitting)
                              : "no slots would fit beside the lanes, so lower 'lanes' or the frame size"));
}

}  // namespace

std::vector<Allocation> allocations_of(const Plan& plan) {
  const PipelineConfig& config = *plan.config;
  std::vector<Allocation> all;
  for (std::size_t value = 0; value < plan.values.size(); ++value) {
    if (plan.values[value].stored) all.push_back(ring_of(plan, value));
  }
  for (const Plan::Operation& operation : plan.operations) {
    const Memory memory = operation.on_gpu ? Memory::gpu : Memory::host;
    if (const std::size_t bytes = operation.binding.scratch_bytes; bytes > 0) {
      all.push_back({plan.label_of(operation) + " scratch", memory, plan.lanes, Ring::stride_for(bytes)});
    }
    if (const std::size_t bytes = operation.binding.constant_bytes; bytes > 0) {
      all.push_back({plan.label_of(operation) + " constants", memory, 1, bytes});
    }
  }
  add_source_rings(all, plan);
  for (const Plan::Tap& tap : plan.taps) {
    const StepConfig& step = config.steps[tap.step];
    add_staging(all, plan, step, tap.value, sink_of(step).needs(step).staging);
    add_arrays(all, plan, step, tap.value);
  }
  return all;
}

void check_fit(const Plan& plan, std::size_t free_host_bytes, std::size_t free_gpu_bytes) {
  check_fit_in(plan, true, free_gpu_bytes);
  check_fit_in(plan, false, free_host_bytes);
}

}  // namespace framewire
