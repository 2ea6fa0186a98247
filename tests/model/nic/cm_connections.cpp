// How two rdma_cm IDs connect and part.
#include <algorithm>

#include "tests/model/nic/state.h"

namespace framewire::model {
namespace {

constexpr std::uint8_t kConnectDataBytes = 56;
constexpr std::uint8_t kAcceptDataBytes = 196;
constexpr std::uint8_t kRejectDataBytes = 148;
// The reasons that InfiniBand's connection manager gives.
constexpr int kNobodyListens = 8;
constexpr int kRejectedByPeer = 28;

constexpr const char* kTooMuchData = "private data is longer than its message allows";

/// Returns an error number, or 0.
int check_ready(State& state, const Id& id, const Qp* qp, Id::Phase phase, const rdma_conn_param& parameters,
                std::uint8_t data_bytes) {
  if (id.phase != phase || qp == nullptr)
    return state.break_rule("an ID connected or accepted out of turn, or without a queue pair");
  if (parameters.private_data_len > data_bytes) return state.break_rule(kTooMuchData);
  if (qp->receives.empty()) state.break_rule("a connection was made before any receive was posted");
  if (parameters.rnr_retry_count == 0) state.break_rule("a connection allows its peer no RNR retries");
  return 0;
}

ibv_ah_attr path_of(const Id& id) {
  return {.grh = {.dgid = kGid, .sgid_index = kGidIndex, .hop_limit = 64, .traffic_class = id.tos},
          .is_global = 1,
          .port_num = kPort};
}

/// What rdma_cm does for the queue pair of an ID.
void join(Id& id, Qp& peer) {
  Qp& qp = *static_cast<Qp*>(id.qp);
  qp.peer = &peer;
  qp.state = IBV_QPS_RTS;
  qp.remote_access = IBV_ACCESS_REMOTE_WRITE;
  qp.address = path_of(id);
  qp.ack_timeout = id.ack_timeout.value_or(qp.ack_timeout);
}

void fail_strangers_queue_pair(State& state, ibv_context* context) {
  state.strangers_qp.context = context;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): whoever follows it crashes.
  state.strangers_qp.qp_context = reinterpret_cast<void*>(8);
  raise_event(state.strangers_qp, IBV_EVENT_COMM_EST);
  raise_event(state.strangers_qp, IBV_EVENT_QP_FATAL);
}

void establish(Id& id) {
  id.phase = Id::Phase::connected;
  report(id, RDMA_CM_EVENT_ESTABLISHED);
}

bool is_joined(const Id& id) { return id.phase == Id::Phase::accepted || id.phase == Id::Phase::connected; }

/// Returns the peer that it had, or null.
Id* part(Id& id) {
  Id* peer = std::exchange(id.peer, nullptr);
  if (peer != nullptr) peer->peer = nullptr;
  return peer;
}

}  // namespace

Id* listener_on(State& state, std::uint16_t service) {
  const auto found = std::ranges::find_if(
      state.ids, [&](const Id& id) { return id.phase == Id::Phase::listening && id.service == service; });
  return found == state.ids.end() ? nullptr : &*found;
}

void hang_up(Id& id) {
  Id* peer = part(id);
  if (peer == nullptr) return;
  is_joined(id) ? report(*peer, RDMA_CM_EVENT_DISCONNECTED)
                : report(*peer, RDMA_CM_EVENT_REJECTED, kRejectedByPeer);
}

extern "C" {

int rdma_connect(rdma_cm_id* id, rdma_conn_param* conn_param) {
  const Locked state;
  Id& dialler = *static_cast<Id*>(id);
  if (check_ready(*state, dialler, static_cast<Qp*>(id->qp), Id::Phase::routed, *conn_param,
                  kConnectDataBytes) != 0)
    return -1;
  dialler.phase = Id::Phase::connecting;
  Id* listener = listener_on(*state, dialler.service);
  if (listener == nullptr) {
    report(dialler, RDMA_CM_EVENT_REJECTED, kNobodyListens);
    return 0;
  }
  Id& asked = state->ids.emplace_back(*listener);
  asked.phase = Id::Phase::asked;
  asked.tos = dialler.tos;
  asked.ack_timeout = dialler.ack_timeout;
  asked.peer = &dialler;
  dialler.peer = &asked;
  CmEvent request = event_with_data(asked, RDMA_CM_EVENT_CONNECT_REQUEST, conn_param->private_data,
                                    conn_param->private_data_len, kConnectDataBytes);
  request.listen_id = listener;
  events_of(asked).push(request);
  return 0;
}

int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* qp_attr, int* qp_attr_mask) {
  const Locked state;
  const Id& asked = *static_cast<Id*>(id);
  if (asked.peer == nullptr || asked.peer->qp == nullptr) return fail_with(EINVAL);
  constexpr std::array kFields{
      IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
      IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
          IBV_QP_MIN_RNR_TIMER,
      IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC};
  *qp_attr_mask = IBV_QP_STATE | kFields.at(qp_attr->qp_state - IBV_QPS_INIT);
  qp_attr->pkey_index = kPkeyIndex;
  qp_attr->qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  qp_attr->ah_attr = path_of(asked);
  qp_attr->path_mtu = IBV_MTU_4096;
  qp_attr->dest_qp_num = asked.peer->qp->qp_num;
  qp_attr->timeout = asked.ack_timeout.value_or(Qp().ack_timeout);
  return 0;
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* conn_param) {
  const Locked state;
  Id& asked = *static_cast<Id*>(id);
  // Without a queue pair on the ID, the caller has made one ready.
  const auto named =
      std::ranges::find(state->qps, id->qp != nullptr ? id->qp->qp_num : conn_param->qp_num, &Qp::qp_num);
  Qp* qp =
      named == state->qps.end() || (id->qp == nullptr && named->state != IBV_QPS_RTS) ? nullptr : &*named;
  if (check_ready(*state, asked, qp, Id::Phase::asked, *conn_param, kAcceptDataBytes) != 0) return -1;
  if (asked.peer == nullptr || asked.peer->qp == nullptr) return fail_with(EINVAL);
  Id& dialler = *asked.peer;
  if (id->qp != nullptr) join(asked, *static_cast<Qp*>(dialler.qp));
  join(dialler, *qp);
  if (state->hardware.strangers_queue_pair_fails) fail_strangers_queue_pair(*state, id->verbs);
  dialler.phase = Id::Phase::connected;
  events_of(dialler).push(event_with_data(dialler, RDMA_CM_EVENT_ESTABLISHED, conn_param->private_data,
                                          conn_param->private_data_len, kAcceptDataBytes));
  if (state->hardware.ready_message_is_lost) {
    asked.phase = Id::Phase::accepted;
    qp->announces_first_data = true;
  } else {
    establish(asked);
  }
  return 0;
}

int rdma_notify(rdma_cm_id* id, ibv_event_type event) {
  const Locked state;
  Id& notified = *static_cast<Id*>(id);
  if (event != IBV_EVENT_COMM_EST || notified.phase != Id::Phase::accepted) return fail_with(EISCONN);
  establish(notified);
  return 0;
}

int rdma_reject(rdma_cm_id* id, const void* private_data, std::uint8_t private_data_len) {
  const Locked state;
  if (private_data_len > kRejectDataBytes) return fail_with(state->break_rule(kTooMuchData));
  Id* dialler = part(*static_cast<Id*>(id));
  if (dialler == nullptr) return fail_with(EINVAL);
  CmEvent rejection =
      event_with_data(*dialler, RDMA_CM_EVENT_REJECTED, private_data, private_data_len, kRejectDataBytes);
  rejection.status = kRejectedByPeer;
  events_of(*dialler).push(rejection);
  return 0;
}

int rdma_disconnect(rdma_cm_id* id) {
  const Locked state;
  Id& leaving = *static_cast<Id*>(id);
  // Only this end's queue pair is flushed. The peer's waits for its own call.
  if (id->qp != nullptr) flush_qp(*state, *static_cast<Qp*>(id->qp));
  if (!is_joined(leaving)) return fail_with(EINVAL);
  if (leaving.peer != nullptr) report(leaving, RDMA_CM_EVENT_DISCONNECTED);
  hang_up(leaving);
  leaving.phase = Id::Phase::closed;
  return 0;
}

}  // extern "C"
}  // namespace framewire::model
