#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

namespace framewire {

/// Throws a RunError that names `operation`, the error in words and its likely causes.
void check_cuda(cudaError_t status, const char* operation);
void check_cuda(CUresult status, const char* operation);

}  // namespace framewire
