#pragma once

#include <string>
#include <vector>

#include "pipeline/engine/step/problems.h"

namespace framewire {

/// Applies settings of the form STEP.KEY=VALUE, STEP.KEY.INNER=VALUE or KEY=VALUE to a config's tree.
/// An empty VALUE removes the key. Paths in them are relative to the current folder.
void apply_overrides(Node& root, const std::vector<std::string>& overrides, Problems& problems);

/// What follows the "=" of one.
Node value_of_override(const std::string& text, const Location& location, Problems& problems);

}  // namespace framewire
