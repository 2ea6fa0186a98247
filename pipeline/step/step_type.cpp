#include "pipeline/step/step_type.h"

#include <fmt/core.h>

namespace framewire {

bool check_step(const StepConfig& step, Problems& problems, const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const KeyError& error) {
    problems.add(step.options.location(error.key),
                 fmt::format("{}: '{}': {}", step.name, error.key, error.what()));
  } catch (const InputError& error) {
    problems.add(step.options.location(), fmt::format("{}: {}", step.name, error.what()));
  }
  return false;
}

}  // namespace framewire
