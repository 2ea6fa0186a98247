// Checks on frames where they lie. docs/protocol.md defines the checksums. Each is a sum over blocks of 4
// KiB, so any number of cores, or a GPU at the speed of its memory, can share a frame.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace framewire {

/// The values are those on the wire.
enum class ChecksumKind : std::uint16_t { none = 0, xxh64 = 1, xxh3 = 2 };

inline constexpr std::size_t kChecksumBlockBytes = 4096;

struct CheckedFrame {
  /// It needs no alignment.
  std::byte* bytes = nullptr;
  std::size_t size = 0;
  std::uint64_t word = 0;
};

/// One thread uses it, and each call blocks.
class FrameChecker {
 public:
  virtual ~FrameChecker() = default;
  /// Sets each frame's `word` to the sum over its blocks.
  virtual void checksum(ChecksumKind kind, std::span<CheckedFrame> frames) = 0;
  /// Puts each frame's `word` at the end of each of its blocks.
  virtual void set_marks(std::span<CheckedFrame> frames) = 0;
  /// Replaces `word` by how many of those marks are still there.
  virtual void count_marks(std::span<CheckedFrame> frames) = 0;
};

/// A last block of less than a word has its mark reach back over the one before, which then has none.
constexpr std::size_t marks_in(std::size_t size) {
  return size < sizeof(std::uint64_t) ? 0 : (size - sizeof(std::uint64_t)) / kChecksumBlockBytes + 1;
}

std::unique_ptr<FrameChecker> make_host_checker();

/// The sum over the blocks of a part of a frame, on this thread. `offset` is a multiple of a block.
std::uint64_t checksum_of_part(ChecksumKind kind, std::span<const std::byte> part, std::size_t offset);

}  // namespace framewire
