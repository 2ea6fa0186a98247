#pragma once

#include "pipeline/engine/plan/pipeline_config.h"

namespace framewire {

/// The keys at the top of a config, other than `pipeline`.
std::vector<Key> settings_keys();

Settings read_settings(const Node& root, Problems& problems);

}  // namespace framewire
