#include <zlib.h>

#include <algorithm>
#include <atomic>
#include <numeric>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/parallel.h"
#include "stages/sources/roce/marks.h"
#include "stages/sources/roce/unloader.h"

namespace framewire::roce {
namespace {

/// A piece is checked while it is still in its core's cache.
constexpr std::size_t kPieceBytes = 256 * kKiB;

/// How many of the first marks are whole words with nothing between, which a plain loop does much sooner.
std::size_t packed_marks(const Marks& marks) {
  return marks.spacing == kMarkBytes ? marks.bytes / kMarkBytes : 0;
}

std::size_t marks_left(const Marks& marks, const std::byte* stretch) {
  const std::size_t packed = packed_marks(marks);
  std::size_t left = 0;
  for (std::size_t i = 0; i < packed; ++i)
    left += std::memcmp(stretch + i * kMarkBytes, &marks.word, kMarkBytes) == 0 ? 1 : 0;
  for (std::size_t i = packed; i < marks.count(); ++i) left += marks.is_in(stretch, i) ? 1 : 0;
  return left;
}

void put_all(const Marks& marks, std::byte* stretch) {
  const std::size_t packed = packed_marks(marks);
  const std::uint64_t word = marks.word;
  for (std::size_t i = 0; i < packed; ++i) std::memcpy(stretch + i * kMarkBytes, &word, kMarkBytes);
  for (std::size_t i = packed; i < marks.count(); ++i) marks.put_in(stretch, i);
}

class HostUnloader final : public Unloader {
 public:
  HostUnloader(const Layout& layout, std::uint64_t mark)
      : layout_(layout),
        frame_marks_(frame_marks(layout, mark)),
        trailer_marks_(trailer_marks(layout, mark)),
        piece_bytes_(round_up(kPieceBytes, std::lcm(frame_marks_.spacing, kPacketStep))),
        pieces_(round_up(layout.frame_bytes, piece_bytes_) / piece_bytes_),
        trailer_(layout.trailer.bytes) {}

  Findings unload(std::byte* slot, std::byte* copy) override {
    const std::span trailer(slot + layout_.trailer.offset, trailer_.size());
    std::ranges::copy(trailer, trailer_.begin());
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (pieces_.size() == 1) {
      unload_piece(0, slot, copy);
    } else {
      parallel_for(pieces_.size(), [&](std::size_t index) { unload_piece(index, slot, copy); });
    }
    std::atomic_thread_fence(std::memory_order_seq_cst);
    Findings found{0, marks_left(trailer_marks_, trailer_.data()) > 0, trailer_,
                   !std::ranges::equal(trailer, trailer_)};
    put_all(trailer_marks_, trailer.data());
    for (std::size_t index = 0; index < pieces_.size(); ++index) {
      found.has_mark |= pieces_[index].has_mark;
      if (!layout_.checks_crc) continue;
      found.crc = static_cast<std::uint32_t>(
          crc32_combine(found.crc, pieces_[index].crc, static_cast<z_off_t>(bytes_of(index))));
    }
    std::atomic_thread_fence(std::memory_order_seq_cst);
    return found;
  }

  void set_marks(std::byte* slot) override {
    put_all(frame_marks_, slot);
    put_all(trailer_marks_, slot + layout_.trailer.offset);
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }

  bool has_all_marks(std::byte* slot) override {
    return marks_left(frame_marks_, slot) == frame_marks_.count() &&
           marks_left(trailer_marks_, slot + layout_.trailer.offset) == trailer_marks_.count();
  }

 private:
  std::size_t bytes_of(std::size_t piece) const {
    return std::min(piece_bytes_, layout_.frame_bytes - piece * piece_bytes_);
  }

  void unload_piece(std::size_t index, std::byte* slot, std::byte* copy) {
    const std::size_t bytes = bytes_of(index);
    slot += index * piece_bytes_;
    copy += index * piece_bytes_;
    std::memcpy(copy, slot, bytes);
    if (layout_.checks_crc)
      pieces_[index].crc =
          static_cast<std::uint32_t>(crc32_z(0, reinterpret_cast<const Bytef*>(copy), bytes));
    if (!layout_.uses_marks()) return;
    const Marks marks{frame_marks_.word, bytes, frame_marks_.spacing};
    pieces_[index].has_mark = marks_left(marks, copy) > 0;
    put_all(marks, slot);
  }

  Layout layout_;
  Marks frame_marks_;
  Marks trailer_marks_;
  std::size_t piece_bytes_;
  std::vector<Findings> pieces_;
  std::vector<std::byte> trailer_;
};

}  // namespace

std::unique_ptr<Unloader> make_host_unloader(const Layout& layout, std::uint64_t mark) {
  return std::make_unique<HostUnloader>(layout, mark);
}

}  // namespace framewire::roce
