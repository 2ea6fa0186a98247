#pragma once

#include <memory>

#include "framewire/device.h"

namespace framewire {

/// Lets the CPU write to a ring's slots wherever the ring is: to a GPU, through a pinned buffer.
class SlotWriter {
 public:
  SlotWriter(const Ring& ring, Device& device) : ring_(ring) {
    if (ring.memory() != Memory::gpu) return;
    bounce_ = device.allocate(ring.frame_bytes(), Memory::pinned, false);
    stream_ = device.make_stream();
  }

  /// Where to put bytes meant for `slot`.
  std::byte* begin(std::uint32_t slot) const { return stream_ ? bounce_.data() : ring_.slot(slot); }

  /// Returns when the first `bytes` of them are in the slot.
  void end(std::uint32_t slot, std::size_t bytes) {
    if (!stream_ || bytes == 0) return;
    stream_->copy(ring_.slot(slot), bounce_.data(), bytes);
    stream_->synchronize();
  }

 private:
  const Ring& ring_;
  Buffer bounce_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace framewire
