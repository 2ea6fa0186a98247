#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "pipeline/engine/plan/pipeline_config.h"

namespace framewire {

/// Reads a config and checks all that can be checked without a device or a peer. Throws a ConfigError
/// with every mistake. `overrides` are as `--set` takes them.
PipelineConfig load_config(const std::filesystem::path& file, const Registry& registry,
                           const std::vector<std::string>& overrides = {});

/// The config as it is written, unchecked, for a caller that derives overrides from it.
Node load_config_tree(const std::filesystem::path& file, const std::vector<std::string>& overrides);

/// As load_config(), for text, as if it were in `file`.
PipelineConfig parse_config(const std::string& text, const std::filesystem::path& file,
                            const Registry& registry, const std::vector<std::string>& overrides = {});

}  // namespace framewire
