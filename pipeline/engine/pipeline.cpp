#include "pipeline/engine/pipeline.h"

#include <algorithm>

#include "pipeline/base/frame/resuming.h"
#include "pipeline/engine/plan/recipe.h"
#include "pipeline/engine/plan/roles.h"

namespace framewire {
namespace {

std::uint32_t frames_needed(const Plan& plan, std::optional<std::size_t> behind, std::uint32_t sink_holds) {
  std::uint64_t frames = sink_holds;
  for (auto gate = behind; gate; gate = plan.gates[*gate].behind) {
    if (const std::uint64_t gathers = plan.gates[*gate].gathers; gathers > 0)
      frames = std::min<std::uint64_t>(std::max<std::uint64_t>(frames, 1) * gathers, UINT32_MAX);
  }
  return static_cast<std::uint32_t>(frames);
}

void check_sums_can_go_on(const StepConfig& step, const Downstream& sink, const StreamInfo& stream) {
  const bool has_sums = sink.earlier && !sink.earlier->recorded.ids.empty();
  if (!has_sums || stream.continued || !stream.attributes.contains(kDealtAttribute)) return;
  throw InputError(step.name +
                   ": has sums of this stream, and only the sender that dealt their frames knew which those "
                   "were; to begin anew, move every receiver's recording away with its bookmark");
}

}  // namespace

Pipeline::Pipeline(Plan made_plan, Device& device)
    : plan(std::move(made_plan)), cpu(open_cpu(plan.config->settings.host_memory)) {
  for (std::size_t index = 0; index < plan.values.size(); ++index) {
    const Plan::Value& value = plan.values[index];
    rings.push_back(value.stored ? device.allocate_ring(value.format.bytes(), plan.slots_of(index),
                                                        value.memory, value.shareable)
                                 : Ring());
  }
  lanes.assign(plan.lanes, Lane(plan));
  for (std::size_t index = 0; index < plan.segments.size(); ++index)
    segments.emplace_back(plan, index, rings, lanes, device, *cpu);
}

StreamInfo Pipeline::stream_at(const Plan::Tap& tap, const StreamInfo& stream) const {
  StreamInfo seen = as_seen_by(stream, *plan.config, plan.config->steps[tap.step]);
  seen.format = plan.values[tap.value].format;
  seen.fields = plan.numbers.fields_at(tap.fields);
  seen.gated = tap.behind.has_value();
  seen.encoded_here = seen.format.is_compressed() && !stream.format.is_compressed();
  return seen;
}

void Pipeline::prepare_transforms(const StreamInfo& stream) {
  for (const Segment& segment : segments) {
    for (const Segment::Stage& stage : segment.stages()) {
      const Plan::Operation& operation = *stage.operation;
      if (operation.kind != Plan::Operation::Kind::transform || !operation.input) continue;
      stage.transform->prepare(as_seen_by(stream, *plan.config, plan.config->steps[operation.steps.front()]),
                               rings[*operation.input],
                               operation.output ? &rings[*operation.output] : nullptr);
    }
  }
}

bool Pipeline::open_sinks(const StreamInfo& stream, const StepContext& context) {
  prepare_transforms(stream);
  for (const Plan::Tap& tap : plan.taps) {
    const StepConfig& step = plan.config->steps[tap.step];
    auto made = sink_of(step).make(step, stream_at(tap, stream), rings[tap.value], context);
    if (!made) return false;
    sinks.push_back(std::move(made));
    if (context.control.halted()) return false;
  }
  if (!std::ranges::all_of(sinks, [](const auto& one) { return one->running().await_ready(); })) return false;
  find_resume_point(stream);
  return !context.control.halted();
}

void Pipeline::find_resume_point(const StreamInfo& stream) {
  std::vector<std::optional<std::uint64_t>> reached(plan.gates.size());
  group_ends.resize(plan.gates.size());
  for (std::size_t index = 0; index < plan.taps.size(); ++index) {
    const Plan::Tap& tap = plan.taps[index];
    const StepConfig& step = plan.config->steps[tap.step];
    Downstream one = sink(index).downstream();
    if (frames_needed(plan, tap.behind, 0) > 1) check_sums_can_go_on(step, one, stream);
    if (one.earlier && (tap.behind || one.sparse)) {
      one.earlier->sparse = true;
      for (const Range& ids : read_past_gaps(one, stream)) sink(index).skip(ids, kVetoed);
    }
    for (auto gate = tap.behind; gate && one.earlier; gate = plan.gates[*gate].behind) {
      reached[*gate] = std::min(reached[*gate].value_or(UINT64_MAX), one.reached.value_or(0));
      if (!stream.attributes.contains(kDealtAttribute)) group_ends[*gate].insert_all(one.given);
    }
    sinks_hold_frames |= one.holds > 0;
    one.holds = frames_needed(plan, tap.behind, one.holds);
    combine(downstream, std::move(one));
  }
  for (std::size_t gate = 0; gate < plan.gates.size(); ++gate) {
    resumes_at.push_back(reached[gate].value_or(0));
    group_ends[gate].erase_below(resumes_at[gate]);
    // It holds frames even if no sink takes its sums.
    downstream.holds = std::max(downstream.holds, frames_needed(plan, gate, 0));
  }
}

}  // namespace framewire
