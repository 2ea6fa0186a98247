// rdma_cm's channels and events.
#include <algorithm>
#include <cstring>

#include "tests/model/nic/state.h"

namespace framewire::model {

EventQueue<CmEvent>& events_of(const Id& id) { return static_cast<CmChannel*>(id.channel)->events; }

CmEvent event_with_data(Id& id, rdma_cm_event_type type, const void* data, std::size_t length,
                        std::uint8_t padded_to) {
  CmEvent event{};
  event.id = &id;
  event.event = type;
  event.param.conn.private_data_len = padded_to;
  if (length > 0) std::memcpy(event.private_bytes.data(), data, length);
  return event;
}

void report(Id& id, rdma_cm_event_type type, int status) {
  CmEvent event = event_with_data(id, type, nullptr, 0, 0);
  event.status = status;
  events_of(id).push(event);
}

void check_events_acknowledged(State& state, const Id& id) {
  // A connection request counts against its listener.
  const auto is_ours = [&](const CmEvent& event) {
    return (event.listen_id != nullptr ? event.listen_id : event.id) == &id;
  };
  if (std::ranges::any_of(state.taken_cm_events, is_ours))
    state.break_rule("an rdma_cm ID was destroyed or moved with an unacknowledged event");
}

void remove_device(State& state) {
  for (Id& id : state.ids) {
    if (id.verbs != nullptr) report(id, RDMA_CM_EVENT_DEVICE_REMOVAL);
  }
  for (Qp& qp : state.qps) flush_qp(state, qp);
}

extern "C" {

rdma_event_channel* rdma_create_event_channel() {
  const Locked state;
  CmChannel& channel = state->cm_channels.emplace_back();
  channel.fd = channel.events.fd();
  return &channel;
}

void rdma_destroy_event_channel(rdma_event_channel* channel) {
  const Locked state;
  if (std::ranges::any_of(state->ids, [&](const Id& id) { return id.channel == channel; })) {
    state->break_rule("an rdma_cm channel was destroyed before its IDs");
    return;
  }
  destroy(state->cm_channels, channel);
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  const Locked state;
  const auto next = state->take(static_cast<CmChannel*>(channel)->events);
  if (!next) return -1;
  CmEvent& taken = state->taken_cm_events.emplace_back(*next);
  if (taken.param.conn.private_data_len > 0) taken.param.conn.private_data = taken.private_bytes.data();
  *event = &taken;
  return 0;
}

int rdma_ack_cm_event(rdma_cm_event* event) {
  const Locked state;
  // So that a late read of the private data shows without a sanitizer too.
  auto& bytes = static_cast<CmEvent*>(event)->private_bytes;
  ::explicit_bzero(bytes.data(), bytes.size());
  destroy(state->taken_cm_events, event);
  return 0;
}

int rdma_migrate_id(rdma_cm_id* id, rdma_event_channel* channel) {
  const Locked state;
  const Id& moved = *static_cast<Id*>(id);
  check_events_acknowledged(*state, moved);
  const auto waiting = events_of(moved).extract([&](const CmEvent& event) { return event.id == id; });
  id->channel = channel;
  for (const CmEvent& event : waiting) events_of(moved).push(event);
  return 0;
}

}  // extern "C"
}  // namespace framewire::model
