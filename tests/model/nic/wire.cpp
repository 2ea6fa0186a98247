// Messages from a sender that is only a cable's other end.
#include <arpa/inet.h>

#include <algorithm>

#include "tests/model/nic/state.h"

namespace framewire::model {
namespace {

Qp* receiver_numbered(State& state, std::uint32_t number) {
  const auto found = std::ranges::find(state.qps, number, &Qp::qp_num);
  const bool ready = found != state.qps.end() && (found->state == IBV_QPS_RTR || found->state == IBV_QPS_RTS);
  return ready ? &*found : nullptr;
}

/// UC drops a bad message in silence, and RC is of no more use after one.
WireFate turn_away(State& state, Qp& qp, ibv_event_type event) {
  if (qp.qp_type == IBV_QPT_UC) return WireFate::dropped;
  raise_event(qp, event);
  flush_qp(state, qp);
  return WireFate::refused;
}

WireFate overflow_receive(State& state, Qp& qp) {
  complete(state, qp.recv_cq, {{.wr_id = qp.receives.front().wr_id, .status = IBV_WC_LOC_LEN_ERR}, &qp});
  qp.receives.pop_front();
  flush_qp(state, qp);
  return WireFate::refused;
}

void report_arrival(State& state, Qp& qp, const WireMessage& message) {
  ibv_wc entry{.wr_id = qp.receives.front().wr_id,
               .opcode = message.address ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV,
               .byte_len = static_cast<std::uint32_t>(message.payload.size())};
  entry.imm_data = htonl(message.immediate.value_or(~0U));
  entry.wc_flags = message.immediate ? IBV_WC_WITH_IMM : 0;
  qp.receives.pop_front();
  complete(state, qp.recv_cq, {entry, &qp});
}

/// The packets before the first that is lost, or that finds no receive.
std::span<const std::byte> part_that_lands(const Qp& qp, const WireMessage& message, bool lacks_receive) {
  const std::size_t size = message.payload.size();
  std::size_t bytes = lacks_receive && size > 0 ? (size - 1) / qp.mtu_bytes * qp.mtu_bytes : size;
  if (message.lost_packet) bytes = std::min(bytes, *message.lost_packet * qp.mtu_bytes);
  return message.payload.first(bytes);
}

void land(State& state, std::unique_lock<std::mutex>& lock, const Region& region, std::uint64_t address,
          std::span<const std::byte> bytes) {
  PciePeer* const gpu = region.gpu;
  std::byte* const place = region.at(address);
  if (gpu != nullptr && state.hardware.gpu_writes_vanish) return;
  if (gpu != nullptr) state.counters.bytes_to_gpu += bytes.size();
  {
    const std::scoped_lock bus(state.bus);
    lock.unlock();
    if (gpu != nullptr) {
      gpu->dma_write(place, bytes);
    } else {
      std::ranges::copy(bytes, place);
    }
  }
  lock.lock();
}

/// Returns the message's fate if its bytes have nowhere to go.
std::optional<WireFate> place_payload(State& state, std::unique_lock<std::mutex>& lock, Qp& qp,
                                      const WireMessage& message, bool lacks_receive) {
  const auto size = static_cast<std::uint32_t>(message.payload.size());
  if (size == 0) return std::nullopt;
  const ibv_sge target =
      message.address ? ibv_sge{*message.address, size, message.rkey} : qp.receives.front().local;
  if (size > target.length) return overflow_receive(state, qp);
  const Region* region =
      state.region_for(target, qp.pd, message.address ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_LOCAL_WRITE);
  if (region == nullptr || (message.address && (qp.remote_access & IBV_ACCESS_REMOTE_WRITE) == 0))
    return turn_away(state, qp, IBV_EVENT_QP_ACCESS_ERR);
  if (!message.address && region->gpu != nullptr && size <= kScatterToCqeBytes && qp.scatters_to_cqe)
    state.break_rule("scatter-to-CQE made the CPU write GPU memory");
  land(state, lock, *region, target.addr, part_that_lands(qp, message, lacks_receive));
  return std::nullopt;
}

}  // namespace

WireFate Nic::receive(const WireMessage& message) {
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  Qp* qp = receiver_numbered(state, message.qp_number);
  if (qp == nullptr) return WireFate::dropped;
  const bool needs_receive = !message.address || message.immediate;
  const bool lacks_receive = needs_receive && qp->receives.empty();
  const WireFate unready = qp->qp_type == IBV_QPT_RC ? WireFate::not_ready : WireFate::dropped;
  if (lacks_receive && !message.address) return unready;
  if (const auto fate = place_payload(state, lock, *qp, message, lacks_receive)) return *fate;
  qp = receiver_numbered(state, message.qp_number);
  if (qp == nullptr || message.lost_packet) return WireFate::dropped;
  if (lacks_receive) return unready;
  if (needs_receive) report_arrival(state, *qp, message);
  return WireFate::taken;
}

}  // namespace framewire::model
