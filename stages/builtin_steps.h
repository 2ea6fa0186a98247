#pragma once

#include "framewire/step.h"

namespace framewire {

/// Every step that framewire ships, and their fusion rules.
Registry builtin_steps();

}  // namespace framewire
