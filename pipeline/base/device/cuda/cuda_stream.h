#pragma once

#include <memory>

#include "pipeline/base/device/gpu.h"

namespace framewire {

/// Makes `device` current. Threads come and go between devices, so every entry point calls this.
void select_cuda_device(int device);

std::unique_ptr<GpuStream> make_cuda_stream(int device);
std::unique_ptr<Fence> make_cuda_fence(int device);
void record_cuda_fence(int device, void* stream, Fence& fence);

}  // namespace framewire
