#include "pipeline/engine/plan/device_choice.h"

#include <fmt/core.h>

#include "pipeline/base/core/log.h"
#include "pipeline/base/device/gpu.h"
#include "pipeline/base/device/gpu_code.h"
#include "pipeline/engine/plan/planner.h"
#include "pipeline/engine/plan/roles.h"

namespace framewire {
namespace {

/// Before a peer is there to be kept waiting.
void compile_ahead(Gpu& gpu, const RunControl& control) try {
  log::info(
      "{} runs this build from PTX, which the driver compiles now unless it has cached it. That can take "
      "two minutes; to avoid it, {}",
      gpu.name(), kBuildForThisGpu);
  compile_kernels(gpu, [&] { return control.stopping(); });
} catch (const RunError& error) {
  // A stream that is only copied needs none.
  log::warning("{} cannot run kernels: {}", gpu.name(), error.what());
}

}  // namespace

DeviceDecision decide_device(const PipelineConfig& config) {
  const DeviceChoice& choice = config.settings.device;
  const bool named = choice.kind == DeviceChoice::Kind::cuda;
  if (choice.kind == DeviceChoice::Kind::cpu) return {};
  // The CPU's encoder is no fallback: many a host that only records has no GPU.
  if (!named && !could_use_gpu(config))
    return {could_encode_on_gpu(config) && count_gpus().count > 0, std::nullopt, std::nullopt};
  const GpuCensus census = count_gpus();
  if (choice.index < census.count) return {true, std::nullopt, std::nullopt};
  if (census.count > 0) {
    return {true, std::nullopt,
            fmt::format("there is no cuda:{}; this host's GPUs are 0 to {}", choice.index, census.count - 1)};
  }
  if (named || std::ranges::any_of(config.steps, runs_only_on_gpu) ||
      config.source_type().placement(config.source()) == SourceType::Placement::gpu) {
    return {true, std::nullopt,
            fmt::format("the config needs a GPU, but {}; {}{}", census.reason, census.remedy,
                        std::ranges::any_of(config.steps, runs_only_on_gpu)
                            ? ""
                            : ", or leave 'device' and 'memory' at auto")};
  }
  return {false,
          Fallback{"", "device", "cuda", "cpu", census.reason, census.remedy + ", or write 'device: cpu'"},
          std::nullopt};
}

std::unique_ptr<Device> open_device(const PipelineConfig& config, RunControl& control) {
  const Settings& settings = config.settings;
  const DeviceDecision decision = decide_device(config);
  if (decision.missing) {
    Problems problems;
    problems.add(settings.device_location, *decision.missing);
    problems.raise();
  }
  if (decision.fallback) control.add_fallback(*decision.fallback);
  if (!decision.use_gpu) return open_cpu(settings.host_memory);
  auto gpu = open_gpu(settings.device.index, settings.host_memory, settings.memory_near_gpu);
  if (gpu->properties().runs_from_ptx) compile_ahead(*gpu, control);
  return gpu;
}

}  // namespace framewire
