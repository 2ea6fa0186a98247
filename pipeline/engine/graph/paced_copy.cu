#include "pipeline/base/device/cuda/cuda_error.h"
#include "pipeline/engine/graph/paced_copy.h"

namespace framewire {
namespace {

constexpr unsigned kPacedBlocks = 4;
constexpr unsigned kPacedThreads = 256;
/// Loads that each thread has under way.
constexpr unsigned kPacedDepth = 4;

__device__ std::uint64_t gpu_nanoseconds() {
  std::uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void paced_copy_kernel(uint4* to, const uint4* from, unsigned count, float nanoseconds_each) {
  const std::uint64_t start = gpu_nanoseconds();
  const unsigned step = gridDim.x * kPacedThreads;
  for (unsigned first = blockIdx.x * kPacedThreads + threadIdx.x; first < count;
       first += kPacedDepth * step) {
    uint4 words[kPacedDepth];
#pragma unroll
    for (unsigned i = 0; i < kPacedDepth; ++i) words[i] = from[min(first + i * step, count - 1)];
#pragma unroll
    for (unsigned i = 0, at = first; i < kPacedDepth && at < count; ++i, at += step) {
      const std::uint64_t due = start + static_cast<std::uint64_t>((at - at % warpSize) * nanoseconds_each);
      while (gpu_nanoseconds() < due) {
      }
      to[at] = words[i];
    }
  }
}

}  // namespace

void queue_paced_copy(void* stream, std::byte* to, const std::byte* from, std::size_t bytes,
                      std::uint64_t nanoseconds) {
  const auto count = static_cast<unsigned>((bytes + sizeof(uint4) - 1) / sizeof(uint4));
  paced_copy_kernel<<<kPacedBlocks, kPacedThreads, 0, static_cast<cudaStream_t>(stream)>>>(
      reinterpret_cast<uint4*>(to), reinterpret_cast<const uint4*>(from), count,
      static_cast<float>(nanoseconds) / count);
  check_cuda(cudaGetLastError(), "launching a copy");
}

}  // namespace framewire
