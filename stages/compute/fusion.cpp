#include "stages/compute/fusion.h"

#include <algorithm>

#include "pipeline/engine/plan/plan.h"

namespace framewire {
namespace {

bool are_chained(const Plan& plan, const Plan::Operation& first, const Plan::Operation& second) {
  using enum Plan::Operation::Kind;
  if (first.kind != transform || second.kind != transform || !first.output || first.output != second.input)
    return false;
  // A pass stores one frame, so the frame between the two must be that one, or be wanted by nobody else.
  return !second.output || (plan.readers_of(*first.output) == 1 && first.behind == second.behind);
}

void absorb_next(Plan& plan, Plan::Operation& first, const Plan::Operation& second) {
  first.steps.insert(first.steps.end(), second.steps.begin(), second.steps.end());
  first.result = second.result;
  if (second.output) {
    plan.values[first.output.value()].stored = false;
    first.output = second.output;
  }
  first.binding = first.type->bind(plan.group_of(first), plan.values[first.input.value()].format);
}

}  // namespace

FusionRule join_chains(std::function<bool(const StepGroup& steps, const StepConfig& next)> can_follow) {
  return [can_follow = std::move(can_follow)](Plan& plan) {
    auto& operations = plan.operations;
    for (std::size_t index = 0; index < operations.size(); ++index) {
      while (true) {
        const auto next = std::ranges::find_if(operations, [&](const Plan::Operation& other) {
          return are_chained(plan, operations[index], other) &&
                 can_follow(plan.group_of(operations[index]), *plan.group_of(other).front());
        });
        if (next == operations.end()) break;
        absorb_next(plan, operations[index], *next);
        operations.erase(next);
      }
    }
  };
}

}  // namespace framewire
