#include "pipeline/engine/assembly.h"

#include <algorithm>

#include "pipeline/plan/recipe.h"

namespace framewire {
namespace {

void combine(Downstream& all, Downstream one) {
  all.holds = std::max(all.holds, one.holds);
  all.shed_load |= one.shed_load;
  all.keeps_slots |= one.keeps_slots;
  if (!one.earlier || !all.earlier) {
    if (one.earlier) all.earlier = std::move(one.earlier);
    return;
  }
  // The stream goes on with each frame that any sink lacks.
  if (one.earlier->floor < all.earlier->floor) std::swap(*one.earlier, *all.earlier);
  RecordedFrames& recorded = all.earlier->recorded;
  recorded.ids = recorded.ids.common_with(one.earlier->recorded.ids);
  recorded.incomplete.insert_all(one.earlier->recorded.incomplete);
}

/// A gate decides between two segments, and one that gathers frames can be launched with none.
bool must_part(const Plan::Operation& first, const Plan::Operation& second) {
  return first.on_gpu != second.on_gpu || first.behind != second.behind || first.gate ||
         second.binding.gathers > 0;
}

/// A sink that gets only some frames cannot tell by its IDs which it lacks. But frames come in order, so it
/// lacks none before its last.
void read_past_gaps(Sink& sink, Downstream& has, const StreamInfo& stream) {
  if (stream.attributes.contains(kDealtAttribute)) has.reached.reset();
  // A sender that has lived on knows better: some of those frames it may have dropped.
  if (!has.reached || stream.continued || !has.earlier || *has.reached <= has.earlier->floor) return;
  Earlier& earlier = *has.earlier;
  const Range passed{earlier.floor, *has.reached - earlier.floor};
  for (const Range& gap : earlier.recorded.ids.missing_from(passed)) sink.skip(gap, kVetoed);
  earlier.recorded.ids.insert(passed);
  earlier.tally.completed += passed.count;
  earlier.floor = passed.end();
}

std::uint32_t frames_needed(const Plan& plan, std::optional<std::size_t> behind, std::uint32_t sink_holds) {
  std::uint64_t frames = sink_holds;
  for (auto gate = behind; gate; gate = plan.gates[*gate].behind) {
    if (const std::uint64_t gathers = plan.gates[*gate].gathers; gathers > 0)
      frames = std::min<std::uint64_t>(std::max<std::uint64_t>(frames, 1) * gathers, UINT32_MAX);
  }
  return static_cast<std::uint32_t>(frames);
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
  for (const Plan::Tap& tap : plan.taps) {
    const StepConfig& step = plan.config->steps[tap.step];
    const StreamInfo tapped = as_seen_by(stream, *plan.config, step);
    auto sink = step.type->role() == Role::sink
                    ? static_cast<const SinkType&>(*step.type).make(step, tapped, rings[tap.value], context)
                    : static_cast<const TransformType&>(*step.type).make_result_sink(step, tapped, context);
    if (!sink) return false;
    Downstream one = sink->downstream();
    sinks.push_back(std::move(sink));
    if (tap.behind || one.sparse) read_past_gaps(*sinks.back(), one, stream);
    for (auto gate = tap.behind; gate && one.earlier; gate = plan.gates[*gate].behind)
      reached[*gate] = std::min(reached[*gate].value_or(UINT64_MAX), one.reached.value_or(0));
    sinks_hold_frames |= one.holds > 0;
    one.holds = frames_needed(plan, tap.behind, one.holds);
    combine(downstream, std::move(one));
  }
  for (std::size_t gate = 0; gate < plan.gates.size(); ++gate) {
    resumes_at.push_back(reached[gate].value_or(0));
    // It holds frames even if no sink takes its sums.
    downstream.holds = std::max(downstream.holds, frames_needed(plan, gate, 0));
  }
  return true;
}

}  // namespace framewire
