// An rdma_cm ID's address, route and queue pair.
#include <netinet/in.h>

#include <cstring>

#include "tests/model/nic/state.h"

namespace framewire::model {
namespace {

/// The NICs have the address 127.0.0.1 and no other, and open no socket.
int take_address(Id& id, const sockaddr& address, Context& end, Id::Phase next) {
  sockaddr_in ipv4{};
  if (address.sa_family == AF_INET) std::memcpy(&ipv4, &address, sizeof ipv4);
  id.on_wildcard = address.sa_family == AF_INET && ipv4.sin_addr.s_addr == INADDR_ANY;
  if (ntohl(ipv4.sin_addr.s_addr) != INADDR_LOOPBACK && !id.on_wildcard) return fail_with(ENODEV);
  id.verbs = &end;
  id.port_num = kPort;
  id.service = ntohs(ipv4.sin_port);
  id.phase = next;
  return 0;
}

}  // namespace

extern "C" {

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context, rdma_port_space ps) {
  const Locked state;
  *id = &state->ids.emplace_back();
  (*id)->channel = channel;
  (*id)->context = context;
  (*id)->ps = ps;
  return 0;
}

int rdma_destroy_id(rdma_cm_id* id) {
  const Locked state;
  Id& ending = *static_cast<Id*>(id);
  if (id->qp != nullptr) state->break_rule("an rdma_cm ID was destroyed before its queue pair");
  check_events_acknowledged(*state, ending);
  hang_up(ending);
  // Requests that a listener never took go with it.
  for (const CmEvent& request : events_of(ending).extract([&](auto& one) { return one.listen_id == id; })) {
    hang_up(*static_cast<Id*>(request.id));
    events_of(ending).extract([&](const CmEvent& event) { return event.id == request.id; });
    destroy(state->ids, request.id);
  }
  events_of(ending).extract([&](const CmEvent& event) { return event.id == id; });
  destroy(state->ids, id);
  return 0;
}

int rdma_set_option(rdma_cm_id* id, int /*level*/, int optname, void* optval, std::size_t /*optlen*/) {
  const Locked state;
  Id& one = *static_cast<Id*>(id);
  const std::uint8_t value = *static_cast<std::uint8_t*>(optval);
  const bool is_ack_timeout = optname == RDMA_OPTION_ID_ACK_TIMEOUT;
  if (one.phase >= Id::Phase::routed && (!is_ack_timeout || one.phase != Id::Phase::asked))
    state->break_rule("an option was set after the route was resolved, when it has no effect");
  if (is_ack_timeout) one.ack_timeout = value;
  if (optname == RDMA_OPTION_ID_TOS) one.tos = value;
  return 0;
}

int rdma_bind_addr(rdma_cm_id* id, sockaddr* addr) {
  const Locked state;
  Id& bound = *static_cast<Id*>(id);
  if (take_address(bound, *addr, state->listening_end, Id::Phase::bound) != 0) return -1;
  const Id* other = listener_on(*state, bound.service);
  if (other == nullptr) return 0;
  return fail_with(other->on_wildcard || bound.on_wildcard ? EADDRNOTAVAIL : EADDRINUSE);
}

int rdma_listen(rdma_cm_id* id, int /*backlog*/) {
  const Locked state;
  Id& listener = *static_cast<Id*>(id);
  if (listener.phase != Id::Phase::bound) return fail_with(state->break_rule("an unbound ID listened"));
  listener.phase = Id::Phase::listening;
  return 0;
}

int rdma_resolve_addr(rdma_cm_id* id, sockaddr* /*src_addr*/, sockaddr* dst_addr, int /*timeout_ms*/) {
  const Locked state;
  Id& dialler = *static_cast<Id*>(id);
  if (take_address(dialler, *dst_addr, state->dialling_end, Id::Phase::resolved) != 0) return -1;
  report(dialler, RDMA_CM_EVENT_ADDR_RESOLVED);
  return 0;
}

int rdma_resolve_route(rdma_cm_id* id, int /*timeout_ms*/) {
  const Locked state;
  Id& dialler = *static_cast<Id*>(id);
  if (dialler.phase != Id::Phase::resolved)
    return fail_with(state->break_rule("a route was resolved before its address"));
  dialler.phase = Id::Phase::routed;
  report(dialler, RDMA_CM_EVENT_ROUTE_RESOLVED);
  return 0;
}

int rdma_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  const Locked state;
  if (pd == nullptr || pd->context != id->verbs)
    return fail_with(state->break_rule("a connection lacks a protection domain of its own on its device"));
  // Its caller has withdrawn the request.
  if (const Id& one = *static_cast<Id*>(id); one.phase == Id::Phase::asked && one.peer == nullptr)
    return fail_with(EINVAL);
  id->qp = create_qp(*state, pd, *qp_init_attr);
  if (id->qp == nullptr) return -1;
  id->qp->state = IBV_QPS_INIT;
  return 0;
}

void rdma_destroy_qp(rdma_cm_id* id) {
  Locked state;
  if (id->qp->state == IBV_QPS_RTS) state->break_rule("a queue pair was destroyed without rdma_disconnect");
  destroy_qp(state, *static_cast<Qp*>(std::exchange(id->qp, nullptr)));
}

}  // extern "C"
}  // namespace framewire::model
