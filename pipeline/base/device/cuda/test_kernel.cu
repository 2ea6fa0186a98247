#include <algorithm>
#include <random>
#include <vector>

#include "pipeline/base/core/error.h"
#include "pipeline/base/device/cuda/cuda_error.h"
#include "pipeline/base/device/cuda/kernel_files.h"
#include "pipeline/base/device/gpu.h"
#include "pipeline/base/device/gpu_code.h"

namespace framewire {
namespace {

constexpr unsigned kTestBlocks = 256;
constexpr unsigned kTestThreads = 256;

__host__ __device__ std::uint32_t scrambled(std::uint32_t word, unsigned place) {
  return word * 2654435761U + place;
}

__global__ void scramble_kernel(const std::uint32_t* from, std::uint32_t* to) {
  const unsigned place = blockIdx.x * kTestThreads + threadIdx.x;
  to[place] = scrambled(from[place], place);
}

}  // namespace

const char* built_architectures() { return FRAMEWIRE_CUDA_ARCHITECTURES; }

void run_test_kernel(Gpu& gpu) {
  std::vector<std::uint32_t> words(kTestBlocks * kTestThreads);
  std::generate(words.begin(), words.end(), std::mt19937(std::random_device()()));
  const std::size_t bytes = words.size() * sizeof(std::uint32_t);
  const Buffer from = gpu.allocate(bytes, Memory::gpu, false);
  // As the steps' kernels leave their results.
  const Buffer to = gpu.allocate(bytes, Memory::pinned, false);
  const auto stream = gpu.make_stream();
  stream->copy(from.data(), words.data(), bytes);
  scramble_kernel<<<kTestBlocks, kTestThreads, 0, static_cast<cudaStream_t>(stream->native())>>>(
      from.as<std::uint32_t>(), to.as<std::uint32_t>());
  check_cuda(cudaGetLastError(), "launching a test kernel");
  stream->synchronize();
  for (unsigned place = 0; place < words.size(); ++place) {
    if (to.as<std::uint32_t>()[place] != scrambled(words[place], place))
      throw RunError("a test kernel gave a wrong result");
  }
}

}  // namespace framewire
