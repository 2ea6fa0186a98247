#pragma once

#include <filesystem>

#include "framewire/step.h"

namespace framewire {

/// Adds the plugin's steps, or throws an InputError. It stays loaded until the process ends.
void load_plugin(const std::filesystem::path& file, Registry& registry);

}  // namespace framewire
