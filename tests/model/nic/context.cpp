// The device, its port and its asynchronous events.
#include <algorithm>
#include <array>

#include "tests/model/nic/state.h"

namespace framewire::model {
namespace {

EventQueue<ibv_async_event>& async_events(ibv_context* context) {
  return static_cast<Context*>(context)->events;
}

const void* object_of(const ibv_async_event& event) {
  if (event.event_type == IBV_EVENT_CQ_ERR) return event.element.cq;
  return event.element.qp;
}

TakenEvents& taken_events_of(const ibv_async_event& event) {
  if (event.event_type == IBV_EVENT_CQ_ERR) return static_cast<Cq*>(event.element.cq)->taken;
  return static_cast<Qp*>(event.element.qp)->taken;
}

}  // namespace

void open_context(State& state, Context& context) {
  context.device = &state.device;
  context.async_fd = context.events.fd();
  context.num_comp_vectors = 1;
  // The verbs header inlines these four as calls through the context.
  context.ops.post_send = post_send;
  context.ops.post_recv = post_receive;
  context.ops.poll_cq = poll_cq;
  context.ops.req_notify_cq = request_notification;
}

void raise_event(Qp& qp, ibv_event_type type) { async_events(qp.context).push({{.qp = &qp}, type}); }

void raise_overrun(Cq& cq) { async_events(cq.context).push({{.cq = &cq}, IBV_EVENT_CQ_ERR}); }

void drop_events_of(ibv_context* context, const void* object) {
  async_events(context).extract([&](const ibv_async_event& event) { return object_of(event) == object; });
}

extern "C" {

ibv_device** ibv_get_device_list(int* num_devices) {
  const Locked state;
  if (num_devices != nullptr) *num_devices = 1;
  return new ibv_device*[2]{&state->device, nullptr};
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }

const char* ibv_get_device_name(ibv_device* /*device*/) { return "model0"; }

ibv_context* ibv_open_device(ibv_device* /*device*/) {
  const Locked state;
  open_context(*state, state->opened.emplace_back());
  return &state->opened.back();
}

int ibv_close_device(ibv_context* context) {
  const Locked state;
  const auto is_its = [context](const auto& object) { return object.context == context; };
  if (std::ranges::any_of(state->domains, is_its) || std::ranges::any_of(state->cqs, is_its) ||
      std::ranges::any_of(state->completion_channels, is_its))
    state->break_rule("a device was closed before its objects");
  destroy(state->opened, context);
  return 0;
}

int ibv_query_device(ibv_context* /*context*/, ibv_device_attr* device_attr) {
  *device_attr = {.max_qp_wr = kMostRequests, .max_cqe = 4 * kMostRequests, .phys_port_cnt = kPort};
  return 0;
}

// As in Linux's table, the address's RoCE v1 entry comes first, and unused entries are errors.
int _ibv_query_gid_ex(ibv_context* /*context*/, std::uint32_t port_num, std::uint32_t gid_index,
                      ibv_gid_entry* entry, std::uint32_t /*flags*/, std::size_t /*entry_size*/) {
  if (port_num != kPort || gid_index > kGidIndex) return EINVAL;
  if (gid_index < kGidIndex - 1) return ENODATA;
  *entry = {kGid, gid_index, port_num, gid_index == kGidIndex ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1};
  return 0;
}

// As on Linux 5.13 and later.
ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }
int ibv_fork_init() { return 0; }

// The parentheses keep the header's macro away. Its caller passes a whole, zeroed ibv_port_attr.
int(ibv_query_port)(ibv_context* /*context*/, std::uint8_t port_num, _compat_ibv_port_attr* port_attr) {
  const Locked state;
  if (port_num != kPort) return state->break_rule("a port that does not exist was queried");
  auto& port = *reinterpret_cast<ibv_port_attr*>(port_attr);
  port.state = IBV_PORT_ACTIVE;
  port.max_mtu = port.active_mtu = IBV_MTU_4096;
  port.link_layer = IBV_LINK_LAYER_ETHERNET;
  port.gid_tbl_len = kGidIndex + 1;
  port.max_msg_sz = state->hardware.largest_message;
  return 0;
}

int ibv_query_gid(ibv_context* /*context*/, std::uint8_t port_num, int index, ibv_gid* gid) {
  *gid = port_num == kPort && index == kGidIndex ? kGid : ibv_gid{};
  return 0;
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  const Locked state;
  const auto next = state->take(async_events(context));
  if (!next) return -1;
  *event = *next;
  TakenEvents& taken = taken_events_of(*event);
  taken = {taken.count + 1, std::this_thread::get_id()};
  return 0;
}

void ibv_ack_async_event(ibv_async_event* event) {
  const Locked state;
  --taken_events_of(*event).count;
  state->changed.notify_all();
}

}  // extern "C"
}  // namespace framewire::model
