// A frame's checksum: the sum, modulo 2^64, of the XXH64 of each 4 KiB block, seeded with the block's index.
// Blocks are independent, so a GPU computes it at the speed of its memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace framewire {

class Gpu;

inline constexpr std::size_t kChecksumBlockBytes = 4096;

/// One thread uses it.
class Checksummer {
 public:
  virtual ~Checksummer() = default;
  /// Blocks. `bytes` need no alignment.
  virtual std::uint64_t checksum(const std::byte* bytes, std::size_t size) = 0;
};

std::unique_ptr<Checksummer> make_host_checksummer();
/// For bytes in the GPU's memory.
std::unique_ptr<Checksummer> make_gpu_checksummer(Gpu& gpu);

}  // namespace framewire
