#include "pipeline/engine/outline.h"

#include <algorithm>

#include "pipeline/core/text.h"
#include "pipeline/engine/assembly.h"

namespace framewire {
namespace {

StepOutline& entry_for(Outline& outline, const Plan& plan, std::size_t step) {
  return *std::ranges::find(outline, plan.config->steps[step].name, &StepOutline::name);
}

/// A GPU's segment is timed as a whole, and on the CPU each of its stages.
void note_groups(Outline& outline, const Plan& plan, const Segment& segment) {
  std::vector<std::string> transforms;
  for (const Segment::Stage& stage : segment.stages()) {
    if (stage.transform) transforms.push_back(stage.label);
  }
  for (const Segment::Stage& stage : segment.stages()) {
    for (const std::size_t step : stage.operation->steps) {
      StepOutline& entry = entry_for(outline, plan, step);
      entry.on_gpu = stage.operation->on_gpu;
      entry.group = entry.on_gpu ? join(transforms, "+") : stage.label;
      entry.with_copies = transforms.size() < segment.stages().size();
    }
  }
}

}  // namespace

Outline outline_of(const PipelineConfig& config) {
  Outline outline;
  for (const StepConfig& step : config.steps) {
    outline.push_back({step.name, step.type->name(), step.type->role(),
                       outline.empty() ? "" : config.steps[step.from].name});
  }
  return outline;
}

Outline outline_of(const PipelineConfig& config, const Assembly& assembly) {
  const Plan& plan = assembly.plan;
  Outline outline = outline_of(config);
  for (StepOutline& entry : outline) entry.skipped = true;
  for (std::size_t step = 0; step < plan.steps.size(); ++step) {
    const Plan::Value& output = plan.values[plan.steps[step].output];
    StepOutline& entry = entry_for(outline, plan, step);
    entry.skipped = false;
    entry.output = output.format;
    entry.memory = output.memory;
    entry.stored = output.stored;
  }
  for (const Segment& segment : assembly.segments) note_groups(outline, plan, segment);
  return outline;
}

}  // namespace framewire
