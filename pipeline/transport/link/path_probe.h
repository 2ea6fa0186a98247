#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "pipeline/transport/link/link.h"

namespace framewire {

/// A pattern for the start of a ring's first slot and the end of its last. Paths into and out of GPU
/// memory can complete without moving the bytes, so none is trusted until it has carried this.
class PathProbe {
 public:
  struct Piece {
    /// In the ring's buffer.
    std::size_t ring_offset;
    std::span<const std::byte> bytes;
  };

  PathProbe(std::size_t frame_bytes, std::uint32_t slots, std::uint64_t seed);
  /// For a ring that may hold frames, a pattern for its spare bytes. Links that send share one half of
  /// those and one pattern, so that any number can test at once; links that receive must take turns.
  PathProbe(const Ring& ring, LinkRole role);
  PathProbe(const PathProbe&) = delete;
  PathProbe& operator=(const PathProbe&) = delete;

  const std::vector<Piece>& pieces() const { return pieces_; }
  std::size_t piece_bytes() const { return pieces_.front().bytes.size(); }

  void place_in(const Ring& ring, Device& device) const;
  /// Whether `piece` is at `address`, which may be on the GPU.
  static bool found_at(const std::byte* address, const Piece& piece, Device& device);

 private:
  void draw(std::size_t bytes, std::uint64_t seed);

  std::vector<std::byte> pattern_;
  std::vector<Piece> pieces_;
};

}  // namespace framewire
