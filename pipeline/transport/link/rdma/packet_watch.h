#pragma once

#include <optional>
#include <utility>

#include "pipeline/base/core/clock.h"
#include "pipeline/transport/link/rdma/handles.h"

namespace framewire::rdma {

/// Tells a slow peer from a dead one. A write gives no sign before its end, and holds up the heartbeats
/// behind it, but each of its packets moves the sequence number that the queue pair expects.
class PacketWatch {
 public:
  /// Asking costs a command to the NIC's firmware, so it waits until a heartbeat is overdue.
  explicit PacketWatch(Duration timeout) : interval_(timeout / 3), next_look_(Clock::now() + interval_) {}

  /// Call at each poll, and say whether a message or frame came in it.
  bool have_come(ibv_qp* queue_pair, bool heard, TimePoint now) {
    if (heard) expected_.reset();
    if (!heard && now < next_look_) return false;
    next_look_ = now + interval_;
    if (heard) return false;
    ibv_qp_attr attributes{};
    ibv_qp_init_attr unused{};
    if (ibv_query_qp(queue_pair, &attributes, IBV_QP_RQ_PSN, &unused) != 0) return false;
    return std::exchange(expected_, attributes.rq_psn).value_or(attributes.rq_psn) != attributes.rq_psn;
  }
  TimePoint next_look() const { return next_look_; }

 private:
  Duration interval_;
  TimePoint next_look_;
  std::optional<std::uint32_t> expected_;
};

}  // namespace framewire::rdma
