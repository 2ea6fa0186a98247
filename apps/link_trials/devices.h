#pragma once

#include "pipeline/base/core/error.h"
#include "pipeline/base/device/gpu.h"

namespace framewire::trials {

/// The first visible GPU, opened once for all trials. Throws a RunError that says why if there is none.
inline Gpu& shared_gpu() {
  static const std::unique_ptr<Gpu> gpu = [] {
    if (const GpuCensus census = count_gpus(); census.count == 0) throw RunError(census.reason);
    return open_gpu(0);
  }();
  return *gpu;
}

}  // namespace framewire::trials
