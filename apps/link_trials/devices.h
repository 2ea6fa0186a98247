#pragma once

#include <fmt/core.h>

#include "apps/process/signals.h"
#include "pipeline/base/core/error.h"
#include "pipeline/base/core/log.h"
#include "pipeline/base/device/gpu.h"
#include "pipeline/base/device/gpu_code.h"

namespace framewire::trials {

/// What each side allows the other for opening its GPU, with the kernels to compile: 95 s on a quick host.
inline constexpr double kGpuOpeningSeconds = 300;

/// Or a kernel's first launch would compile it, within a measurement or a link's timeout.
inline void compile_before_trials(Gpu& gpu) try {
  fmt::print(stderr,
             "{} runs this build from PTX. Unless the driver has cached it, that takes up to two minutes.\n",
             gpu.name());
  compile_kernels(gpu, interrupted);
} catch (const RunError& error) {
  // Trials that only copy need none.
  log::warning("{} cannot run kernels: {}", gpu.name(), error.what());
}

/// The first visible GPU, opened once for all trials. Throws a RunError that says why if there is none.
inline Gpu& shared_gpu() {
  static const std::unique_ptr<Gpu> gpu = [] {
    if (const GpuCensus census = count_gpus(); census.count == 0) throw RunError(census.reason);
    auto opened = open_gpu(0);
    if (opened->properties().runs_from_ptx) compile_before_trials(*opened);
    return opened;
  }();
  return *gpu;
}

}  // namespace framewire::trials
