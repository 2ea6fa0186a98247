#include "pipeline/transport/link/path_probe.h"

#include <algorithm>
#include <random>

#include "pipeline/base/core/random.h"

namespace framewire {

PathProbe::PathProbe(std::size_t frame_bytes, std::uint32_t slots, std::uint64_t seed) {
  const std::size_t size = std::min(frame_bytes, 64 * kKiB);
  draw(2 * size, seed);
  pieces_.push_back({0, std::span(pattern_).first(size)});
  const std::size_t last = (slots - 1) * Ring::stride_for(frame_bytes) + frame_bytes - size;
  if (last >= size) pieces_.push_back({last, std::span(pattern_).last(size)});
}

PathProbe::PathProbe(const Ring& ring, LinkRole role) {
  constexpr std::size_t kHalf = Ring::kSpareBytes / 2;
  const bool sends = role == LinkRole::sender;
  draw(kHalf, sends ? 1 : random_identity());
  pieces_.push_back({ring.buffer().size() - (sends ? 2 : 1) * kHalf, pattern_});
}

void PathProbe::draw(std::size_t bytes, std::uint64_t seed) {
  pattern_.resize(bytes);
  std::mt19937_64 random(seed);
  // Never zero, so that even a one-byte frame differs from a fresh ring.
  for (std::byte& byte : pattern_) byte = static_cast<std::byte>(1 + random() % 255);
}

void PathProbe::place_in(const Ring& ring, Device& device) const {
  for (const Piece& piece : pieces_) {
    device.copy_now(ring.buffer().data() + piece.ring_offset, piece.bytes.data(), piece.bytes.size());
  }
}

bool PathProbe::found_at(const std::byte* address, const Piece& piece, Device& device) {
  std::vector<std::byte> found(piece.bytes.size());
  device.copy_now(found.data(), address, found.size());
  return std::ranges::equal(found, piece.bytes);
}

}  // namespace framewire
