#include "pipeline/engine/assembly.h"

#include <algorithm>

#include "pipeline/plan/recipe.h"
#include "pipeline/plan/roles.h"
#include "pipeline/step/resuming.h"

namespace framewire {
namespace {

/// A gate decides between two segments, and one that gathers frames can be launched with none.
bool must_part(const Plan::Operation& first, const Plan::Operation& second) {
  return first.on_gpu != second.on_gpu || first.behind != second.behind || first.gate ||
         second.binding.gathers > 0;
}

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

void tell_group_ends(const auto& segments, const std::vector<RangeSet>& group_ends) {
  for (const Segment& segment : segments) {
    if (const auto gate = segment.last_operation().gate)
      segment.stages().back().transform->end_groups_at(group_ends[*gate]);
  }
}

}  // namespace

Assembly::Assembly(Plan made_plan, Device& device)
    : plan(std::move(made_plan)), cpu(open_cpu(plan.config->settings.host_memory)) {
  for (std::size_t index = 0; index < plan.values.size(); ++index) {
    const Plan::Value& value = plan.values[index];
    rings.push_back(value.stored ? device.allocate_ring(value.format.bytes(), plan.slots_of(index),
                                                        value.memory, value.shareable)
                                 : Ring());
  }
  for (auto first = plan.operations.begin(); first != plan.operations.end();) {
    auto end = std::adjacent_find(first, plan.operations.end(), must_part);
    if (end != plan.operations.end()) ++end;
    segments.emplace_back(plan, std::span(first, end), rings, first->on_gpu ? device : *cpu);
    first = end;
  }
}

bool Assembly::open_sinks(const StreamInfo& stream, const StepContext& context) {
  std::vector<std::optional<std::uint64_t>> reached(plan.gates.size());
  group_ends.resize(plan.gates.size());
  for (const Plan::Tap& tap : plan.taps) {
    const StepConfig& step = plan.config->steps[tap.step];
    StreamInfo tapped = as_seen_by(stream, *plan.config, step);
    tapped.gated = tap.behind.has_value();
    auto sink = step.type->role() == Role::sink ? sink_of(step).make(step, tapped, rings[tap.value], context)
                                                : transform_of(step).make_result_sink(step, tapped, context);
    if (!sink) return false;
    sinks.push_back(std::move(sink));
    if (context.control.halted()) return false;
    Downstream one = sinks.back()->downstream();
    if (frames_needed(plan, tap.behind, 0) > 1) check_sums_can_go_on(step, one, stream);
    if (one.earlier && (tap.behind || one.sparse)) {
      one.earlier->sparse = true;
      for (const Range& ids : read_past_gaps(one, stream)) sinks.back()->skip(ids, kVetoed);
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
  tell_group_ends(segments, group_ends);
  return true;
}

}  // namespace framewire
