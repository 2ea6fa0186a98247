#pragma once

#include <array>

#include "pipeline/base/device/gpu.h"
#include "pipeline/engine/step/running.h"
#include "stages/kernel/nvrtc.h"

namespace framewire::kernel {

struct Geometry {
  std::array<unsigned, 3> grid{};
  std::array<unsigned, 3> block{};
  unsigned shared_bytes = 0;
};

std::unique_ptr<Transform> load_kernel(const CompiledKernel& kernel, const Geometry& geometry, Gpu& gpu);

}  // namespace framewire::kernel
