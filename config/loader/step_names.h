#pragma once

#include <string>
#include <vector>

#include "framewire/keys.h"

namespace framewire {

/// The name of each step in the list: the one it was given, or else its type, then type2, type3.
std::vector<std::string> step_names(const Node& pipeline);

}  // namespace framewire
