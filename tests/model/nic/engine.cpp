// The NIC's own thread, which takes posted requests in order and completes them.
#include "tests/model/nic/state.h"

namespace framewire::model {
namespace {

/// Lets the poster run on first, so that a source is never read at the moment of posting.
constexpr std::chrono::microseconds kStartDelay(50);
constexpr std::chrono::milliseconds kIdleTime(2);
constexpr Result kRetriesExceeded{IBV_WC_RETRY_EXC_ERR, 0x81};

bool peer_answers(const Qp& qp) {
  return qp.peer != nullptr && (qp.peer->state == IBV_QPS_RTR || qp.peer->state == IBV_QPS_RTS);
}

/// Nothing, while the request must wait.
std::optional<Result> attempt(State& state, Qp& qp, const Send& send) {
  constexpr std::uint32_t kLowerMtu = 1024;
  const bool passes = peer_answers(qp) && (!state.hardware.mtus_differ || send.local.length <= kLowerMtu);
  if (!passes || (send.is_frame() && state.hardware.frame_time > Duration::zero())) {
    if (!qp.stalled_since) qp.stalled_since = Clock::now();
    const Duration waited = Clock::now() - *qp.stalled_since;
    const std::chrono::nanoseconds seven_tries((7 * std::int64_t{4096}) << qp.ack_timeout);
    if (!passes) return waited > seven_tries ? std::optional(kRetriesExceeded) : std::nullopt;
    ++qp.peer->expected_psn;
    if (waited < state.hardware.frame_time) return std::nullopt;
  }
  (qp.context == &state.listening_end ? state.counters.listeners_tos : state.counters.diallers_tos) =
      qp.address.grh.traffic_class;
  qp.stalled_since.reset();
  if (std::exchange(qp.peer->announces_first_data, false)) raise_event(*qp.peer, IBV_EVENT_COMM_EST);
  const auto& failing = state.hardware.failing_frame;
  if (send.is_frame() && failing && failing->index == state.counters.frames) {
    const Result failure{failing->status, failing->vendor_code};
    state.hardware.failing_frame.reset();
    return failure;
  }
  return transfer(state, qp, send);
}

ibv_wc_opcode completion_opcode(const Send& send) {
  if (send.is_read()) return IBV_WC_RDMA_READ;
  return send.request.opcode == IBV_WR_SEND ? IBV_WC_SEND : IBV_WC_RDMA_WRITE;
}

void finish_send(State& state, Qp& qp, const Send& send, Result result) {
  const ibv_wc entry{send.request.wr_id, result.status, completion_opcode(send), result.vendor_code};
  const bool failed = result.status != IBV_WC_SUCCESS;
  if (failed || qp.signals_all || (send.request.send_flags & IBV_SEND_SIGNALED) != 0) {
    qp.lagging.push_back({entry, &qp, send.number});
    if (!state.hardware.send_completions_lag) release_lagging(state, qp);
  }
  if (!failed) return;
  flush_qp(state, qp);
  const bool peer_failed = result.status == IBV_WC_REM_ACCESS_ERR || result.status == IBV_WC_REM_OP_ERR ||
                           result.status == IBV_WC_REM_INV_REQ_ERR;
  if (peer_failed && peer_answers(qp)) {
    raise_event(*qp.peer, IBV_EVENT_QP_ACCESS_ERR);
    flush_qp(state, *qp.peer);
  }
}

void work_through(State& state, Qp& qp) {
  while (qp.state == IBV_QPS_RTS && qp.executed < qp.sends.size()) {
    const Send& send = qp.sends[qp.executed];
    const auto result = attempt(state, qp, send);
    if (!result) return;
    ++qp.executed;
    finish_send(state, qp, send, *result);
    if (!send.is_frame() || result->status != IBV_WC_SUCCESS) continue;
    if (++state.counters.frames == state.hardware.removed_after_frames) remove_device(state);
  }
}

}  // namespace

void run_engine(State& state, const std::stop_token& stop) {
  std::unique_lock lock(state.mutex);
  while (!stop.stop_requested()) {
    if (state.changed.wait_for(lock, stop, kIdleTime, [&] { return state.work_was_posted; })) {
      lock.unlock();
      std::this_thread::sleep_for(kStartDelay);
      lock.lock();
    } else {
      for (Qp& qp : state.qps) release_lagging(state, qp);
    }
    state.work_was_posted = false;
    for (Qp& qp : state.qps) work_through(state, qp);
  }
}

}  // namespace framewire::model
