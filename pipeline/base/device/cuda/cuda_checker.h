#pragma once

#include "pipeline/base/device/gpu.h"

namespace framewire {

std::unique_ptr<FrameChecker> make_cuda_checker(Gpu& gpu);

}  // namespace framewire
