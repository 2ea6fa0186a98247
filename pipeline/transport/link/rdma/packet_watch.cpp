#include "pipeline/transport/link/rdma/packet_watch.h"

#include <utility>

namespace framewire::rdma {

Movement PacketWatch::take_movement(ibv_qp* queue_pair, TimePoint now) {
  constexpr std::uint32_t kSequenceMask = 0xff'ffff;
  // At the lowest MTU.
  constexpr std::uint32_t kMostPacketsOfAMessage = 2;
  if (!has_frame_ && now < next_look_) return Movement::none;
  next_look_ = now + interval_;
  if (std::exchange(has_frame_, false)) {
    expected_.reset();
    return Movement::some;
  }
  ibv_qp_attr attributes{};
  ibv_qp_init_attr unused{};
  if (ibv_query_qp(queue_pair, &attributes, IBV_QP_RQ_PSN, &unused) != 0) return Movement::unknown;
  const std::optional<std::uint32_t> before = std::exchange(expected_, attributes.rq_psn);
  const std::uint32_t messages = std::exchange(messages_, 0);
  if (!before) return Movement::none;
  const std::uint32_t packets = (attributes.rq_psn - *before) & kSequenceMask;
  // Then this driver does not tell.
  if (packets == 0 && messages > 0) return Movement::unknown;
  return packets > kMostPacketsOfAMessage * messages ? Movement::some : Movement::none;
}

}  // namespace framewire::rdma
