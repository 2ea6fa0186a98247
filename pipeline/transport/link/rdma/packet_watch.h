#pragma once

#include <optional>

#include "pipeline/transport/link/link.h"
#include "pipeline/transport/link/rdma/handles.h"

namespace framewire::rdma {

/// Tells a slow sender from one that has stalled. A write gives no sign before its end, and holds up the
/// heartbeats behind it, but each of its packets moves the sequence number that the queue pair expects.
class PacketWatch {
 public:
  /// Asking costs a command to the NIC's firmware, so it is done only when no frame has come for a while.
  explicit PacketWatch(Duration timeout) : interval_(timeout / 3), next_look_(Clock::now() + interval_) {}

  void on_message() { ++messages_; }
  void on_frame() { has_frame_ = true; }
  /// Since the last call.
  Movement take_movement(ibv_qp* queue_pair, TimePoint now);
  TimePoint next_look() const { return next_look_; }

 private:
  Duration interval_;
  TimePoint next_look_;
  std::optional<std::uint32_t> expected_;
  /// Since `expected_` was read.
  std::uint32_t messages_ = 0;
  bool has_frame_ = false;
};

}  // namespace framewire::rdma
