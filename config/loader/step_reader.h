#pragma once

#include "framewire/step.h"

namespace framewire {

/// The list under `pipeline`. Throws if there is none, and else adds each mistake to `problems`.
std::vector<StepConfig> read_steps(const Node& root, const Registry& registry, Problems& problems);

}  // namespace framewire
