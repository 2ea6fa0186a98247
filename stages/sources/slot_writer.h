#pragma once

#include <memory>

#include "framewire/device.h"

namespace framewire {

/// Lets the CPU write to a ring's slots wherever the ring is: to a GPU, through pinned buffers.
class SlotWriter {
 public:
  /// So many slots may be written `at_once`.
  SlotWriter(const Ring& ring, Device& device, std::size_t at_once = 1) : ring_(ring) {
    if (ring.memory() != Memory::gpu) return;
    bounces_ = device.allocate_ring(ring.frame_bytes(), static_cast<std::uint32_t>(at_once), Memory::pinned);
    stream_ = device.make_stream();
  }

  /// Where to put bytes meant for `slot`, if so many `earlier` ones are to end first.
  std::byte* begin(std::uint32_t slot, std::size_t earlier = 0) const {
    if (!stream_) return ring_.slot(slot);
    return bounces_.slot(static_cast<std::uint32_t>((ended_ + earlier) % bounces_.slots()));
  }

  /// Returns when the first `bytes` of them are in the slot.
  void end(std::uint32_t slot, std::size_t bytes) {
    if (stream_ && bytes > 0) {
      stream_->copy(ring_.slot(slot), begin(slot), bytes);
      stream_->synchronize();
    }
    ++ended_;
  }

 private:
  const Ring& ring_;
  Ring bounces_;
  std::unique_ptr<Stream> stream_;
  std::uint64_t ended_ = 0;
};

}  // namespace framewire
