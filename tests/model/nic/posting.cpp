// How requests take their slots in a queue pair, and give them up.
#include <algorithm>

#include "tests/model/nic/state.h"

namespace framewire::model {
namespace {

decltype(Send::first_bytes) first_bytes_now(const State& state, const Qp& qp, const Send& send) {
  decltype(Send::first_bytes) bytes{};
  if (send.is_inline() || send.is_read()) return bytes;
  const Region* region = state.region_for(send.local, qp.pd, 0);
  if (region == nullptr || region->gpu != nullptr) return bytes;
  std::copy_n(region->at(send.local.addr), std::min<std::size_t>(send.local.length, bytes.size()),
              bytes.data());
  return bytes;
}

int add_send(State& state, Qp& qp, const ibv_send_wr& request) {
  if (qp.state != IBV_QPS_RTS && qp.state != IBV_QPS_ERR)
    return state.break_rule("a send was posted before its queue pair was connected");
  if (qp.qp_type != IBV_QPT_RC) return state.break_rule("the model's UC queue pairs only receive");
  if (qp.sends.size() >= qp.capacity.max_send_wr) return state.break_rule("a send queue overflowed", ENOMEM);
  if (request.num_sge > 1) return state.break_rule("a send has more SGEs than its queue pair allows");
  Send send{.request = request, .local = request.num_sge == 1 ? *request.sg_list : ibv_sge{}};
  if (request.opcode != IBV_WR_SEND && request.opcode != IBV_WR_RDMA_WRITE && !send.is_frame() &&
      !send.is_read())
    return state.break_rule("the model has only SEND, WRITE, WRITE_WITH_IMM and READ");
  if (send.is_inline()) {
    if (state.gpu_range_at(send.local.addr) != nullptr)
      return state.break_rule("an inline send made the CPU read GPU memory", EFAULT);
    if (send.local.length > qp.capacity.max_inline_data)
      return state.break_rule("an inline send is longer than its queue pair allows", ENOMEM);
    const auto* bytes = reinterpret_cast<std::byte*>(send.local.addr);  // NOLINT(performance-no-int-to-ptr)
    send.inline_data.assign(bytes, bytes + send.local.length);
  }
  send.number = ++qp.posted;
  send.first_bytes = first_bytes_now(state, qp, send);
  qp.sends.push_back(std::move(send));
  state.counters.fullest_send_queue = std::max(state.counters.fullest_send_queue, qp.sends.size());
  return 0;
}

int add_receive(State& state, Qp& qp, const ibv_recv_wr& request) {
  if (qp.state == IBV_QPS_RESET) return state.break_rule("a receive was posted to a queue pair in RESET");
  if (qp.receives.size() >= qp.capacity.max_recv_wr)
    return state.break_rule("a receive queue overflowed", ENOMEM);
  if (request.num_sge > 1) return state.break_rule("a receive has more SGEs than its queue pair allows");
  qp.receives.push_back({request.wr_id, request.num_sge == 1 ? *request.sg_list : ibv_sge{}});
  return 0;
}

template <class Request>
int add_list(State& state, Qp& qp, Request* request, Request** refused,
             int (*add)(State&, Qp&, const Request&)) {
  int error = 0;
  while (request != nullptr && (error = add(state, qp, *request)) == 0) request = request->next;
  if (error != 0) *refused = request;
  if (qp.state == IBV_QPS_ERR) flush_qp(state, qp);
  return error;
}

}  // namespace

int post_send(ibv_qp* queue_pair, ibv_send_wr* first, ibv_send_wr** refused) {
  const Locked state;
  if (!std::exchange(state->work_was_posted, true)) state->changed.notify_all();
  return add_list(*state, *static_cast<Qp*>(queue_pair), first, refused, add_send);
}

int post_receive(ibv_qp* queue_pair, ibv_recv_wr* first, ibv_recv_wr** refused) {
  const Locked state;
  return add_list(*state, *static_cast<Qp*>(queue_pair), first, refused, add_receive);
}

void free_send_slots(State& state, const Completion& polled) {
  Qp& qp = *polled.qp;
  for (; !qp.sends.empty() && qp.sends.front().number <= polled.frees_through; qp.sends.pop_front()) {
    const Send& send = qp.sends.front();
    // A real NIC may read the source again for a retry until this moment.
    if (polled.entry.status == IBV_WC_SUCCESS && send.first_bytes != first_bytes_now(state, qp, send))
      state.break_rule("a source buffer was reused before its completion was polled");
    --qp.executed;
  }
}

}  // namespace framewire::model
