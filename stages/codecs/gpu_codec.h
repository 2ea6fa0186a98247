// Bitshuffle-LZ4 on a GPU, for the chunks that bitshuffle.h describes. CUDA code includes this.
#pragma once

#include <cstddef>
#include <cstdint>

namespace framewire {

/// The work for one frame. Buffers are in the GPU's memory, and aligned to 16 bytes. Up to 16 past a chunk's
/// end are loaded, and never used.
struct GpuChunk {
  static constexpr std::uint32_t kHeaderBytes = 12;
  /// Before each block.
  static constexpr std::uint32_t kLengthBytes = 4;
  static constexpr std::uint32_t kUsualBlockBytes = 8192;

  std::byte* array = nullptr;
  std::uint32_t array_bytes = 0;
  std::uint32_t element_bytes = 1;
  std::byte* chunk = nullptr;
  std::byte* scratch = nullptr;
  /// The cudaStream_t.
  void* stream = nullptr;

  static constexpr std::size_t encoder_scratch_bytes(std::size_t array_bytes) {
    return 2 * sizeof(std::uint32_t) * (array_bytes / kUsualBlockBytes + 1);
  }
  /// Only the chunk tells its block size. Small blocks need a long list, and large ones room for their
  /// planes.
  static constexpr std::size_t decoder_scratch_bytes(std::size_t array_bytes) {
    return array_bytes + encoder_scratch_bytes(array_bytes) + 8192;
  }

  /// Queues work that makes the chunk and stores its length, which may be in pinned memory.
  void encode(std::uint32_t* chunk_bytes) const;
  /// Queues work that fills the array, or else sets `damaged`, which may be in pinned memory.
  void decode(std::uint32_t chunk_bytes, std::uint32_t* damaged) const;
};

}  // namespace framewire
