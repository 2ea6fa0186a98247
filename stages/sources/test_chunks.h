#pragma once

#include <vector>

#include "stages/codecs/bitshuffle.h"
#include "stages/sources/test_pattern.h"

namespace framewire {

/// A TestPattern's frames as bslz4 chunks.
///
/// A stamp would change the length of the first block, and so move all the others. So a stamped chunk has
/// that one block shuffled but not compressed, and takes its stamp in place.
class TestChunks {
 public:
  explicit TestChunks(TestPattern pattern);

  /// The image of the stream's frame number `index`, without a stamp. Returns the chunk's length.
  std::size_t draw(std::uint64_t index, std::byte* chunk);
  void stamp(std::uint64_t id, std::byte* chunk) const;

 private:
  std::size_t with_plain_first_block(std::span<std::byte> chunk);

  TestPattern pattern_;
  Bslz4Encoder encoder_;
  std::vector<std::byte> pixels_;
  /// Of the first block, once decoded: 0 for a frame too small to have one.
  std::size_t block_bytes_ = 0;
  /// Where those bytes are in a chunk.
  std::size_t block_start_ = Lz4ChunkHeader::kBytes;
};

}  // namespace framewire
