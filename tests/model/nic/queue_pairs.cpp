// A queue pair's life and states.
#include <algorithm>

#include "tests/model/nic/state.h"

namespace framewire::model {
namespace {

struct Transition {
  ibv_qp_state from;
  ibv_qp_state to;
  int required;
  int optional;
};

constexpr std::array<Transition, 5> kTransitions{{
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},
    {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, 0},
    {IBV_QPS_INIT, IBV_QPS_RTR,
     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
         IBV_QP_MIN_RNR_TIMER,
     IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
    {IBV_QPS_RTR, IBV_QPS_RTS,
     IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
     IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER},
}};

bool is_allowed(const ibv_qp& qp, ibv_qp_state to, int fields) {
  constexpr int kOnlyReliable = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER | IBV_QP_TIMEOUT |
                                IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  const int known = qp.qp_type == IBV_QPT_RC ? ~0 : ~kOnlyReliable;
  return std::ranges::any_of(kTransitions, [&](const Transition& one) {
    return one.from == qp.state && one.to == to &&
           (fields & ~((one.optional & known) | IBV_QP_STATE)) == (one.required & known);
  });
}

bool leads_to_own_port(const ibv_ah_attr& address) {
  return address.port_num == kPort && address.is_global != 0 && address.grh.sgid_index == kGidIndex &&
         address.grh.hop_limit > 0 && std::ranges::equal(address.grh.dgid.raw, kGid.raw);
}

bool has_connection(const State& state, const ibv_pd* domain) {
  return std::ranges::any_of(state.ids,
                             [&](const Id& id) { return id.qp != nullptr && id.qp->pd == domain; });
}

}  // namespace

Qp* create_qp(State& state, ibv_pd* domain, const ibv_qp_init_attr& attributes) {
  const ibv_qp_cap& wanted = attributes.cap;
  const bool connected = attributes.qp_type == IBV_QPT_RC || attributes.qp_type == IBV_QPT_UC;
  if (!connected || wanted.max_send_sge > 1 || wanted.max_recv_sge > 1) {
    state.break_rule("the model has only RC and UC queue pairs, with one SGE in a request");
    return nullptr;
  }
  if (std::max(wanted.max_send_wr, wanted.max_recv_wr) > kMostRequests) {
    state.break_rule("a queue is deeper than the device's max_qp_wr");
    return nullptr;
  }
  Qp& qp = state.qps.emplace_back();
  qp.context = domain->context;
  qp.qp_context = attributes.qp_context;
  qp.pd = domain;
  qp.send_cq = attributes.send_cq;
  qp.recv_cq = attributes.recv_cq;
  qp.qp_num = state.next_number += 2;
  qp.qp_type = attributes.qp_type;
  const char* scatter = std::getenv("MLX5_SCATTER_TO_CQE");  // NOLINT(concurrency-mt-unsafe)
  qp.scatters_to_cqe = scatter == nullptr || std::string_view(scatter) != "0";
  qp.capacity = wanted;
  qp.signals_all = attributes.sq_sig_all != 0;
  return &qp;
}

void destroy_qp(Locked& state, Qp& qp) {
  for (Qp& other : state->qps) {
    if (other.peer == &qp) other.peer = nullptr;
  }
  qp.state = IBV_QPS_RESET;
  // A message that is landing does so first.
  std::unique_lock(state->bus).unlock();
  drop_events_of(qp.context, &qp);
  state.await_acknowledgements(qp.taken);
  for (ibv_cq* queue : {qp.send_cq, qp.recv_cq})
    std::erase_if(static_cast<Cq*>(queue)->entries, [&](const Completion& one) { return one.qp == &qp; });
  destroy(state->qps, &qp);
}

void flush_qp(State& state, Qp& qp) {
  constexpr std::uint32_t kFlushedCode = 0xf9;
  const auto flushed = [](std::uint64_t wr_id) {
    return ibv_wc{.wr_id = wr_id, .status = IBV_WC_WR_FLUSH_ERR, .vendor_err = kFlushedCode};
  };
  qp.state = IBV_QPS_ERR;
  release_lagging(state, qp);
  for (; qp.executed < qp.sends.size(); ++qp.executed) {
    const Send& send = qp.sends[qp.executed];
    complete(state, qp.send_cq, {flushed(send.request.wr_id), &qp, send.number});
  }
  for (const Receive& receive : qp.receives) complete(state, qp.recv_cq, {flushed(receive.wr_id), &qp});
  qp.receives.clear();
}

extern "C" {

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  const Locked state;
  return create_qp(*state, pd, *qp_init_attr);
}

int ibv_destroy_qp(ibv_qp* qp) {
  Locked state;
  destroy_qp(state, *static_cast<Qp*>(qp));
  return 0;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  const Locked state;
  Qp& pair = *static_cast<Qp*>(qp);
  const auto given = [&](int field) { return (attr_mask & field) != 0; };
  const ibv_qp_state next = given(IBV_QP_STATE) ? attr->qp_state : qp->state;
  if (next == IBV_QPS_ERR) {
    flush_qp(*state, pair);
    return 0;
  }
  // An error can come at any moment, so the caller is not to blame.
  if (qp->state == IBV_QPS_ERR) return EINVAL;
  if (!is_allowed(*qp, next, attr_mask))
    return state->break_rule("a queue pair's change of state is not allowed, or has the wrong attributes");
  if (given(IBV_QP_PKEY_INDEX) && attr->pkey_index != kPkeyIndex && has_connection(*state, qp->pd))
    return state->break_rule("a queue pair beside a connection is not in that connection's partition");
  if (given(IBV_QP_AV)) {
    if (!leads_to_own_port(attr->ah_attr))
      return state->break_rule("an address vector lacks the port's RoCE v2 GID");
    pair.address = attr->ah_attr;
    const auto peer = std::ranges::find(state->qps, attr->dest_qp_num, &Qp::qp_num);
    pair.peer = peer == state->qps.end() ? nullptr : &*peer;
  }
  if (given(IBV_QP_PATH_MTU)) pair.mtu_bytes = std::size_t{128} << attr->path_mtu;
  if (given(IBV_QP_TIMEOUT)) pair.ack_timeout = attr->timeout;
  if (given(IBV_QP_ACCESS_FLAGS)) pair.remote_access = attr->qp_access_flags;
  if (given(IBV_QP_MAX_QP_RD_ATOMIC)) pair.may_read = attr->max_rd_atomic > 0;
  qp->state = next;
  return 0;
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*attr_mask*/, ibv_qp_init_attr* init_attr) {
  const Locked state;
  const Qp& pair = *static_cast<Qp*>(qp);
  *attr = {.qp_state = qp->state, .cap = pair.capacity, .ah_attr = pair.address};
  attr->pkey_index = has_connection(*state, qp->pd) ? kPkeyIndex : 0;
  attr->port_num = kPort;
  attr->rq_psn = pair.expected_psn;
  *init_attr = {.send_cq = qp->send_cq, .recv_cq = qp->recv_cq, .cap = pair.capacity};
  return 0;
}

}  // extern "C"
}  // namespace framewire::model
