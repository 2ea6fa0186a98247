#pragma once

#include <string>

#include "pipeline/engine/step/problems.h"

namespace framewire {

/// One YAML document, with ${NAME} and ${NAME:-default} in its values read from the environment.
/// Repeated keys and unset variables are added to `problems`; text that cannot be read at all throws a
/// ConfigError. Locations are those of `origin`, with lines if `with_lines`.
Node read_yaml(const std::string& bytes, const Location& origin, bool with_lines, Problems& problems);

}  // namespace framewire
