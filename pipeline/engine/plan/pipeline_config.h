#pragma once

#include <optional>
#include <vector>

#include "framewire/source.h"
#include "pipeline/base/core/clock.h"
#include "pipeline/base/core/run_control.h"
#include "pipeline/base/device/host_memory.h"
#include "pipeline/engine/step/problems.h"

namespace framewire {

/// How the host starts a frame's GPU work, and learns that it is done.
enum class Dispatch : std::uint8_t { automatic, callback, poll, doorbell };

const char* name_of(Dispatch dispatch);

struct DeviceChoice {
  enum class Kind : std::uint8_t { automatic, cpu, cuda } kind = Kind::automatic;
  int index = 0;
};

/// The keys at the top of a config.
struct Settings {
  DeviceChoice device;
  Location device_location;
  bool fuse = true;
  std::optional<std::uint32_t> lanes;
  Dispatch dispatch = Dispatch::automatic;
  std::optional<Duration> busy_poll;
  std::vector<int> cores;
  HostMemoryPolicy host_memory;
  bool memory_near_gpu = true;
  std::vector<std::filesystem::path> plugins;
  Location plugins_location;
};

/// A config whose keys are all valid. Its first step is its one source.
struct PipelineConfig {
  const Registry* registry = nullptr;
  /// Empty if it came from no file.
  std::filesystem::path file;
  Settings settings;
  std::vector<StepConfig> steps;
  /// As YAML, with the environment and the command line's overrides filled in.
  std::string text{};
  /// `registry`, if plugins have added to the one that it was read with.
  std::shared_ptr<const Registry> own_registry{};

  const StepConfig& source() const { return steps.front(); }
  const SourceType& source_type() const { return static_cast<const SourceType&>(*source().type); }
};

}  // namespace framewire
