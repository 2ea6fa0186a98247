#include "stages/sources/test_chunks.h"

#include <lz4.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "pipeline/base/core/error.h"

namespace framewire {
namespace {

constexpr std::size_t kBlockLengthBytes = 4;

/// A block's length, and the start of an LZ4 sequence of `count` literals, which is all that the block has.
std::vector<std::byte> start_of_literals(std::size_t count) {
  constexpr std::size_t kMostInToken = 15;
  // A longer count goes on in bytes of 255, and one with the rest.
  const std::size_t more = count < kMostInToken ? 0 : (count - kMostInToken) / 255 + 1;
  std::vector<std::byte> start(kBlockLengthBytes + 1 + more, std::byte{255});
  start[kBlockLengthBytes] = static_cast<std::byte>(std::min(count, kMostInToken) << 4);
  if (more > 0) start.back() = static_cast<std::byte>((count - kMostInToken) % 255);
  const std::size_t length = start.size() - kBlockLengthBytes + count;
  for (std::size_t i = 0; i < kBlockLengthBytes; ++i)
    start[kBlockLengthBytes - 1 - i] = static_cast<std::byte>(length >> (8 * i));
  return start;
}

}  // namespace

TestChunks::TestChunks(TestPattern pattern)
    : pattern_(std::move(pattern)),
      encoder_(size_of(pattern_.format.dtype)),
      pixels_(pattern_.format.bytes()) {}

std::size_t TestChunks::draw(std::uint64_t index, std::byte* chunk) {
  pattern_.draw(index, pixels_.data());
  const std::size_t length = encoder_.encode(pixels_, chunk);
  return pattern_.stamped && pattern_.format.elements() >= 8 ? with_plain_first_block({chunk, length})
                                                             : length;
}

std::size_t TestChunks::with_plain_first_block(std::span<std::byte> chunk) {
  const auto blocks = chunk.subspan(Lz4ChunkHeader::kBytes);
  std::size_t packed = 0;
  for (const std::byte byte : blocks.first(kBlockLengthBytes))
    packed = packed << 8 | static_cast<std::size_t>(byte);
  const int unpacked =
      ::LZ4_decompress_safe(reinterpret_cast<const char*>(&blocks[kBlockLengthBytes]),
                            reinterpret_cast<char*>(pixels_.data()), static_cast<int>(packed),
                            static_cast<int>(std::min(pixels_.size(), Lz4ChunkHeader(chunk).block_bytes)));
  if (unpacked <= 0) throw RunError("the encoder made a block that does not decode");
  block_bytes_ = static_cast<std::size_t>(unpacked);
  const std::vector<std::byte> start = start_of_literals(block_bytes_);
  block_start_ = Lz4ChunkHeader::kBytes + start.size();
  const auto rest = blocks.subspan(kBlockLengthBytes + packed);
  std::memmove(chunk.data() + block_start_ + block_bytes_, rest.data(), rest.size());
  std::ranges::copy(start, blocks.begin());
  std::memcpy(chunk.data() + block_start_, pixels_.data(), block_bytes_);
  return block_start_ + block_bytes_ + rest.size();
}

void TestChunks::stamp(std::uint64_t id, std::byte* chunk) const {
  alignas(double) std::array<std::byte, TestPattern::kStampComponents * sizeof(double)> stamp{};
  pattern_.stamp(id, stamp.data());
  std::byte* block = chunk + block_start_;
  if (block_bytes_ == 0) {
    std::memcpy(block, stamp.data(), pattern_.stamp_bytes());
    return;
  }
  // A block has a plane for each bit of an element, and the first 8 elements are in each plane's first byte.
  const std::size_t element_bytes = size_of(pattern_.format.dtype);
  const std::size_t plane_bytes = block_bytes_ / element_bytes / 8;
  for (std::size_t at = 0; at < pattern_.stamp_bytes(); ++at) {
    const std::size_t element = at / element_bytes;
    for (std::size_t bit = 0; bit < 8; ++bit) {
      std::byte& first = block[(at % element_bytes * 8 + bit) * plane_bytes];
      first = (first & ~(std::byte{1} << element)) | (stamp.at(at) >> bit & std::byte{1}) << element;
    }
  }
}

}  // namespace framewire
