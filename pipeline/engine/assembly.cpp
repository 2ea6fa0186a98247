#include "pipeline/engine/assembly.h"

#include <algorithm>

namespace framewire {

Assembly::Assembly(Plan made_plan, Device& device)
    : plan(std::move(made_plan)), cpu(open_cpu(plan.config->settings.host_memory)) {
  for (std::size_t index = 0; index < plan.values.size(); ++index) {
    const Plan::Value& value = plan.values[index];
    rings.push_back(value.stored ? device.allocate_ring(value.format.bytes(), plan.slots_of(index),
                                                        value.memory, value.shareable)
                                 : Ring());
  }
  for (auto first = plan.operations.begin(); first != plan.operations.end();) {
    const auto end =
        std::ranges::find(first, plan.operations.end(), !first->on_gpu, &Plan::Operation::on_gpu);
    segments.emplace_back(plan, std::span(first, end), rings, first->on_gpu ? device : *cpu);
    first = end;
  }
}

bool Assembly::open_sinks(const StreamInfo& stream, const StepContext& context) {
  for (const Plan::Tap& tap : plan.taps) {
    const StepConfig& step = plan.config->steps[tap.step];
    StreamInfo tapped = stream;
    tapped.format = plan.values[plan.steps[tap.step].input].format;
    auto sink = step.type->role() == Role::sink
                    ? static_cast<const SinkType&>(*step.type).make(step, tapped, rings[tap.value], context)
                    : static_cast<const TransformType&>(*step.type).make_result_sink(step, tapped, context);
    if (!sink) return false;
    sinks.push_back(std::move(sink));
  }
  return true;
}

}  // namespace framewire
