#include "pipeline/transport/link/rdma/slot_marks.h"

#include <fmt/core.h>

#include "pipeline/base/core/random.h"
#include "pipeline/base/device/gpu.h"

namespace framewire::rdma {

SlotMarks::SlotMarks(const Ring& ring, Device& device)
    : ring_(ring),
      checker_(make_checker_for(ring, device)),
      random_(random_identity()),
      marks_(ring.slots()) {}

void SlotMarks::open(std::uint32_t slot) { to_set_.push_back({ring_.slot(slot), marks_[slot] = random_()}); }

void SlotMarks::set() {
  checker_->set_marks(to_set_, ring_.frame_bytes());
  to_set_.clear();
}

void SlotMarks::on_arrival(const protocol::FrameHeader& header, std::uint32_t slot) {
  arrivals_.push_back(header);
  to_check_.push_back({ring_.slot(slot), marks_[slot]});
}

void SlotMarks::check(std::vector<protocol::FrameHeader>& whole) {
  if (arrivals_.empty()) return;
  std::vector<CheckedFrame> frames = std::exchange(to_check_, {});
  const std::vector<protocol::FrameHeader> headers = std::exchange(arrivals_, {});
  const auto is_full = [this](const protocol::FrameHeader& header) {
    return header.length >= ring_.frame_bytes();
  };
  const bool all_full = std::ranges::all_of(headers, is_full);
  if (all_full) checker_->count_marks(frames, ring_.frame_bytes());
  for (std::size_t i = 0; i < frames.size() && !all_full; ++i) {
    // A shorter frame covers the marks of its whole blocks.
    const std::size_t covered = headers[i].length / kChecksumBlockBytes * kChecksumBlockBytes;
    checker_->count_marks({&frames[i], 1}, is_full(headers[i]) ? ring_.frame_bytes() : covered);
  }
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
