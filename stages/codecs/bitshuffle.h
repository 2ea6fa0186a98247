// Chunks as HDF5's filter 32008 holds them: blocks of elements with their bits transposed, each then
// compressed by LZ4 or Zstandard. Elements are 1, 2, 4, 8 or 16 bytes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace framewire {

/// Compresses chunks on the process's compute threads.
class Bslz4Encoder {
 public:
  explicit Bslz4Encoder(std::size_t element_bytes) : element_bytes_(element_bytes) {}

  /// Returns the chunk's length. It has the room that FrameFormat::bytes() gives a compressed array.
  std::size_t encode(std::span<const std::byte> bytes, std::byte* chunk);

 private:
  std::size_t element_bytes_;
  std::vector<std::byte> room_;
};

/// Filters 32004 and 32008 begin a chunk with these, and each block with its length. All are big-endian.
struct Lz4ChunkHeader {
  static constexpr std::size_t kBytes = 12;
  static constexpr std::size_t kBestLz4Ratio = 255;
  static constexpr std::size_t kBestZstdRatio = 32768;

  /// Throws an InputError if `chunk` is too short, or claims more than can be packed into it.
  explicit Lz4ChunkHeader(std::span<const std::byte> chunk, std::size_t best_ratio = kBestLz4Ratio);

  std::uint64_t chunk_bytes;
  std::uint64_t block_bytes;
};

/// Throws an InputError unless the chunk's header and the lengths of its blocks are those of so many `bytes`.
/// It decodes nothing.
void check_bslz4(std::span<const std::byte> chunk, std::size_t element_bytes, std::size_t bytes);
/// The same, and it copies the chunk. With `checks_blocks` each must be one that would decode. Damage to a
/// literal cannot be told, as there is no checksum.
void copy_bslz4(std::span<const std::byte> chunk, std::size_t element_bytes, std::size_t bytes,
                bool checks_blocks, std::byte* to);

// Each fills `bytes`, or throws an InputError.
void decode_bslz4(std::span<const std::byte> chunk, std::size_t element_bytes, std::span<std::byte> bytes);
void decode_bszstd(std::span<const std::byte> chunk, std::size_t element_bytes, std::span<std::byte> bytes);
/// Shuffled, but not compressed. `block_elements` is 0 for the usual number.
void decode_bitshuffle(std::span<const std::byte> chunk, std::size_t element_bytes,
                       std::size_t block_elements, std::span<std::byte> bytes);
/// Compressed, but not shuffled: filter 32004.
void decode_lz4(std::span<const std::byte> chunk, std::span<std::byte> bytes);
/// One block, with no header or length.
void decode_lz4_block(std::span<const std::byte> block, std::span<std::byte> bytes);

}  // namespace framewire
