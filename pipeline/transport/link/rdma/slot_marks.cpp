#include "pipeline/transport/link/rdma/slot_marks.h"

#include <fmt/core.h>

#include "pipeline/base/device/gpu.h"

namespace framewire::rdma {
namespace {

constexpr std::size_t kMarkBytes = sizeof(CheckedFrame::word);

}  // namespace

SlotMarks::SlotMarks(const Ring& ring, const LinkSetup& setup)
    : ring_(ring),
      marks_head_(setup.lengths_vary && ring.frame_bytes() >= 2 * kMarkBytes),
      checker_(make_checker_for(ring, setup.device)),
      marks_(ring.slots()) {}

void SlotMarks::open(std::uint64_t epoch, const protocol::Credit& credit) {
  const std::uint32_t slot = credit.slot;
  const std::array seed{epoch, credit.number};
  marks_[slot] = checksum_of_part(ChecksumKind::xxh64, std::as_bytes(std::span(seed)), 0);
  to_set_.push_back({ring_.slot(slot), ring_.frame_bytes(), marks_[slot]});
  if (marks_head_) to_set_.push_back({ring_.slot(slot), kMarkBytes, marks_[slot]});
}

void SlotMarks::set() {
  checker_->set_marks(to_set_);
  to_set_.clear();
}

std::size_t SlotMarks::checked_bytes(std::size_t length) const {
  if (length >= ring_.frame_bytes()) return ring_.frame_bytes();
  if (length >= kChecksumBlockBytes) return length / kChecksumBlockBytes * kChecksumBlockBytes;
  return marks_head_ && length >= kMarkBytes ? kMarkBytes : 0;
}

void SlotMarks::on_arrival(const protocol::FrameHeader& header, std::uint32_t slot) {
  arrivals_.push_back(header);
  to_check_.push_back({ring_.slot(slot), checked_bytes(header.length), marks_[slot]});
}

void SlotMarks::check(std::vector<protocol::FrameHeader>& whole) {
  if (arrivals_.empty()) return;
  std::vector<CheckedFrame> frames = std::exchange(to_check_, {});
  const std::vector<protocol::FrameHeader> headers = std::exchange(arrivals_, {});
  checker_->count_marks(frames);
  for (std::size_t i = 0; i < frames.size(); ++i) {
    if (frames[i].word == 0) {
      whole.push_back(headers[i]);
      continue;
    }
    throw FramesLost(
        fmt::format("frame {} left {} of its slot's {} blocks unwritten, and may have gone over earlier "
                    "frames; check the "
                    "lengths and addresses that the sender writes",
                    headers[i].id, frames[i].word, marks_in(ring_.frame_bytes())));
  }
}

}  // namespace framewire::rdma
