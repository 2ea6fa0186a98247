#pragma once

#include <string>

#include "framewire/keys.h"

namespace framewire {

/// Text that read_yaml() turns into the same tree, whatever the environment holds.
std::string write_yaml(const Node& node);

}  // namespace framewire
