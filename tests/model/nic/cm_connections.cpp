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
int check_ready(State& state, const Id& id, Id::Phase phase, const rdma_conn_param& parameters,
                std::uint8_t data_bytes) {
  if (id.phase != phase || id.qp == nullptr)
    return state.break_rule("an ID connected or accepted out of turn, or without a queue pair");
  if (parameters.private_data_len > data_bytes) return state.break_rule(kTooMuchData);
  if (static_cast<Qp*>(id.qp)->receives.empty())
    state.break_rule("a connection was made before any receive was posted");
  if (parameters.rnr_retry_count == 0) state.break_rule("a connection allows its peer no RNR retries");
  return 0;
}

void join(Id& id, const Id& peer) {
  Qp& qp = *static_cast<Qp*>(id.qp);
  qp.peer = static_cast<Qp*>(peer.qp);
  qp.state = IBV_QPS_RTS;
  qp.remote_access = IBV_ACCESS_REMOTE_WRITE;
  qp.address = {
      .grh = {.dgid = kGid, .sgid_index = kGidIndex, .hop_limit = 64}, .is_global = 1, .port_num = kPort};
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
  if (check_ready(*state, dialler, Id::Phase::routed, *conn_param, kConnectDataBytes) != 0) return -1;
  dialler.phase = Id::Phase::connecting;
  Id* listener = listener_on(*state, dialler.service);
  if (listener == nullptr) {
    report(dialler, RDMA_CM_EVENT_REJECTED, kNobodyListens);
    return 0;
  }
  Id& asked = state->ids.emplace_back(*listener);
  asked.phase = Id::Phase::asked;
  asked.peer = &dialler;
  dialler.peer = &asked;
  CmEvent request = event_with_data(asked, RDMA_CM_EVENT_CONNECT_REQUEST, conn_param->private_data,
                                    conn_param->private_data_len, kConnectDataBytes);
  request.listen_id = listener;
  events_of(asked).push(request);
  return 0;
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* conn_param) {
  const Locked state;
  Id& asked = *static_cast<Id*>(id);
  if (check_ready(*state, asked, Id::Phase::asked, *conn_param, kAcceptDataBytes) != 0) return -1;
  if (asked.peer == nullptr || asked.peer->qp == nullptr) return fail_with(EINVAL);
  Id& dialler = *asked.peer;
  join(asked, dialler);
  join(dialler, asked);
  dialler.phase = Id::Phase::connected;
  events_of(dialler).push(event_with_data(dialler, RDMA_CM_EVENT_ESTABLISHED, conn_param->private_data,
                                          conn_param->private_data_len, kAcceptDataBytes));
  if (state->hardware.ready_message_is_lost) {
    asked.phase = Id::Phase::accepted;
    static_cast<Qp*>(id->qp)->announces_first_data = true;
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
