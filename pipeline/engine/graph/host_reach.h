// Kernels that read or write host memory themselves.
#pragma once

#include "pipeline/base/device/gpu.h"
#include "pipeline/engine/plan/plan.h"

namespace framewire {

/// How long a copy should be spread over, by a kernel, or 0 to leave it to a copy engine. A chunk that leaves
/// the GPU while whole frames come in may take as long as one of those does.
std::uint64_t paced_copy_ns(const Plan& plan, const Plan::Operation& operation, const GpuProperties& gpu);

/// Throws an InputError if the operation's kernel would touch host memory that is elsewhere to this GPU.
void check_host_reach(const Plan& plan, const Plan::Operation& operation, const GpuProperties& gpu);

}  // namespace framewire
