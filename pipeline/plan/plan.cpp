#include "pipeline/plan/plan.h"

#include <algorithm>
#include <array>

#include "pipeline/core/text.h"

namespace framewire {

const char* name_of(Dispatch dispatch) {
  constexpr std::array kNames{"auto", "callback", "poll", "doorbell"};
  return kNames.at(static_cast<std::size_t>(dispatch));
}

StepGroup Plan::group_of(const Operation& operation) const {
  StepGroup group;
  for (const std::size_t step : operation.steps) group.push_back(&config->steps[step]);
  return group;
}

std::string Plan::label_of(const Operation& operation) const {
  if (operation.type == nullptr) return "copy";
  std::vector<std::string> names;
  for (const StepConfig* step : group_of(operation)) names.push_back(step->name);
  return join(names, "+");
}

std::size_t Plan::readers_of(std::size_t value) const {
  return static_cast<std::size_t>(std::ranges::count(operations, value, &Operation::input) +
                                  std::ranges::count(taps, value, &Tap::value));
}

}  // namespace framewire
