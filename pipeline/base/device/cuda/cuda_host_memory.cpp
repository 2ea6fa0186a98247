#include "pipeline/base/device/cuda/cuda_host_memory.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"
#include "pipeline/base/device/cuda/cuda_error.h"
#include "pipeline/base/device/cuda/cuda_stream.h"

namespace framewire {

Buffer register_with_cuda(int device, Buffer host) {
  select_cuda_device(device);
  const auto kept = std::make_shared<Buffer>(std::move(host));
  check_cuda(cudaHostRegister(kept->data(), kept->size(), cudaHostRegisterPortable | cudaHostRegisterMapped),
             fmt::format("pinning {} of host memory", human_bytes(kept->size())).c_str());
  Ownership pinning(kept->data(), [kept, device](void* data) {
    cudaSetDevice(device);
    cudaHostUnregister(data);
  });
  return {kept->data(), kept->size(), Memory::pinned, std::move(pinning), kept->share_fd()};
}

Buffer allocate_from_cuda(int device, std::size_t bytes) {
  select_cuda_device(device);
  // CUDA packs small blocks together, and a NIC and direct I/O want whole pages.
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  bytes = round_up(std::max<std::size_t>(bytes, 1), page);
  std::size_t space = bytes + page;
  void* data = nullptr;
  check_cuda(cudaHostAlloc(&data, space, cudaHostAllocPortable | cudaHostAllocMapped),
             fmt::format("pinning {} of host memory", human_bytes(bytes)).c_str());
  Ownership ownership(data, [device](void* owned) {
    cudaSetDevice(device);
    cudaFreeHost(owned);
  });
  std::align(page, bytes, data, space);
  std::memset(data, 0, bytes);
  return {static_cast<std::byte*>(data), bytes, Memory::pinned, std::move(ownership)};
}

}  // namespace framewire
