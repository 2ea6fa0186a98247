#include <algorithm>

#include "pipeline/plan/plan.h"
#include "stages/builtin_steps.h"
#include "stages/imaging/imaging_step.h"

namespace framewire {
namespace {

using imaging::ImagingStep;

const ImagingStep* imaging_step(const Plan& plan, std::size_t step) {
  return dynamic_cast<const ImagingStep*>(plan.config->steps[step].type);
}

bool can_join(const Plan& plan, const Plan::Operation& first, const Plan::Operation& second) {
  if (first.type == nullptr || second.type == nullptr || first.output != second.input) return false;
  const ImagingStep* last = imaging_step(plan, first.steps.back());
  const ImagingStep* next = imaging_step(plan, second.steps.front());
  if (last == nullptr || next == nullptr || last->part() >= next->part()) return false;
  // A pass stores one frame, so the frame between the two must be that one, or be wanted by nobody else.
  return !second.output || plan.readers_of(second.input) == 1;
}

void join(Plan& plan, Plan::Operation& first, const Plan::Operation& second) {
  first.steps.insert(first.steps.end(), second.steps.begin(), second.steps.end());
  first.result = second.result;
  if (second.output) {
    plan.values[second.input].stored = false;
    first.output = second.output;
  }
  first.binding = first.type->bind(plan.group_of(first), plan.values[first.input].format);
}

/// Turns correct, bin and stats, or any two in that order, into one pass over the frame.
void fuse_imaging(Plan& plan) {
  auto& operations = plan.operations;
  for (std::size_t index = 0; index < operations.size(); ++index) {
    while (true) {
      const auto next = std::ranges::find_if(
          operations, [&](const auto& other) { return can_join(plan, operations[index], other); });
      if (next == operations.end()) break;
      join(plan, operations[index], *next);
      operations.erase(next);
    }
  }
}

}  // namespace

void add_imaging_fusion(Registry& registry) { registry.add(fuse_imaging); }

}  // namespace framewire
