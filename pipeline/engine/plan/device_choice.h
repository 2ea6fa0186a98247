#pragma once

#include <memory>
#include <optional>

#include "pipeline/engine/plan/pipeline_config.h"

namespace framewire {

struct DeviceDecision {
  bool use_gpu = false;
  /// Set if `device: auto` would have liked a GPU.
  std::optional<Fallback> fallback;
  /// Set if the config insists on a GPU that this host lacks.
  std::optional<std::string> missing;
};

/// Opens no device. A pipeline with no use for a GPU does not even ask the driver.
DeviceDecision decide_device(const PipelineConfig& config);

/// Throws a ConfigError if the device is missing.
std::unique_ptr<Device> open_device(const PipelineConfig& config, RunControl& control);

}  // namespace framewire
