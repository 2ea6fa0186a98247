#pragma once

#include <string>

#include "pipeline/step/node.h"

namespace framewire {

/// Text that read_yaml() turns into the same tree, whatever the environment holds.
std::string write_yaml(const Node& node);

}  // namespace framewire
