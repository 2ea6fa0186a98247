#include "pipeline/base/device/cuda/cuda_error.h"

#include <fmt/core.h>

#include "pipeline/base/core/error.h"

namespace framewire {
namespace {

const char* likely_cause(cudaError_t status) {
  switch (status) {
    case cudaErrorMemoryAllocation:
      return "other programs hold the GPU's memory (see nvidia-smi), or 'slots' or 'lanes' is too high";
    case cudaErrorIllegalAddress:
    case cudaErrorMisalignedAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorLaunchFailure:
      return "a kernel faulted; compute-sanitizer finds which, and dmesg shows an Xid if the GPU itself did";
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorJitCompilationDisabled:
    case cudaErrorJitCompilerNotFound:
      return "this build has no code for the GPU; build with -DCMAKE_CUDA_ARCHITECTURES=native";
    case cudaErrorUnsupportedPtxVersion:
      return "this build has no code for the GPU but PTX, for which the driver is too old; update the driver";
    case cudaErrorDevicesUnavailable:
      return "the GPU is in exclusive mode and another process has it";
    case cudaErrorECCUncorrectable:
      return "the GPU's memory is faulty; see nvidia-smi -q -d ECC";
    case cudaErrorNotSupported:
    case cudaErrorNotPermitted:
      return "this GPU, driver or container does not offer the operation";
    default:
      return "a driver or GPU fault; look for Xid lines in dmesg";
  }
}

}  // namespace

void check_cuda(cudaError_t status, const char* operation) {
  if (status == cudaSuccess) return;
  // Else an error that was handled here would be blamed on this thread's next launch.
  cudaGetLastError();
  throw RunError(fmt::format("CUDA: {} failed: {} ({}, code {} = {:#x}). Likely cause: {}", operation,
                             cudaGetErrorString(status), cudaGetErrorName(status), static_cast<int>(status),
                             static_cast<int>(status), likely_cause(status)));
}

// The driver and the runtime number their errors alike.
void check_cuda(CUresult status, const char* operation) {
  check_cuda(static_cast<cudaError_t>(status), operation);
}

}  // namespace framewire
