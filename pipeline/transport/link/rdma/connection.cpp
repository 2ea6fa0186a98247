#include "pipeline/transport/link/rdma/connection.h"

#include <fmt/core.h>

#include <cstring>
#include <mutex>
#include <set>

#include "pipeline/base/core/log.h"
#include "pipeline/transport/link/rdma/limits.h"
#include "pipeline/transport/link/rdma/rdma_connect.h"
#include "pipeline/transport/link/rdma/verbs_calls.h"
#include "pipeline/transport/link/rdma/verbs_error.h"

namespace framewire::rdma {
namespace {

/// How often a poller that never sleeps spends system calls on looking for events.
constexpr std::chrono::milliseconds kEventCheckInterval(20);
constexpr std::uint8_t kRnrTimer640Microseconds = 12;

/// rdma_cm gives a process one context for each device, so its events may be about another library's objects,
/// whose context pointers are anything at all.
struct OwnConnections {
  std::mutex mutex;
  std::set<Connection*> all;

  Connection* find(void* context) const {
    const auto found = all.find(static_cast<Connection*>(context));
    return found == all.end() ? nullptr : *found;
  }
};

OwnConnections& own_connections() {
  // Never destroyed: a program may leave a stream running as it exits.
  static auto* const connections = new OwnConnections;
  return *connections;
}

}  // namespace

EventChannel open_event_channel() {
  protect_against_fork();
  if (!devices_present()) throw NoRdma("this host has no RDMA device");
  EventChannel channel(rdma_create_event_channel());
  if (!channel) throw NoRdma(describe_error("rdma_create_event_channel", errno));
  make_nonblocking(channel->fd);
  return channel;
}

std::optional<CmEvent> next_event(rdma_event_channel* channel) {
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(channel, &event) != 0) {
    if (errno == EAGAIN || errno == EINTR) return std::nullopt;
    throw_verbs_error("rdma_get_cm_event", errno);
  }
  CmEvent copy{event->event, event->status, event->id, std::nullopt};
  const rdma_conn_param& peer = event->param.conn;
  if (peer.private_data != nullptr && peer.private_data_len >= sizeof(Greeting)) {
    std::memcpy(&copy.greeting.emplace(), peer.private_data, sizeof(Greeting));
  }
  rdma_ack_cm_event(event);
  return copy;
}

Connection::Connection(EventChannel channel, CmId id)
    : channel_(std::move(channel)),
      id_(std::move(id)),
      domain_(check_created(ibv_alloc_pd(id_->verbs), "ibv_alloc_pd")),
      completion_channel_(check_created(ibv_create_comp_channel(id_->verbs), "ibv_create_comp_channel")),
      // On an error every request completes, signalled or not.
      completions_(check_created(
          ibv_create_cq(id_->verbs, kSendDepth + kReceiveDepth, this, completion_channel_.get(), 0),
          "ibv_create_cq")) {
  make_nonblocking(completion_channel_->fd);
  make_nonblocking(id_->verbs->async_fd);
  ibv_qp_init_attr attributes{};
  attributes.qp_context = this;
  attributes.send_cq = attributes.recv_cq = completions_.get();
  attributes.qp_type = IBV_QPT_RC;
  // No inline data: that is a copy by the CPU, which GPU memory would not survive.
  attributes.cap = {kSendDepth, kReceiveDepth, 1, 1, 0};
  if (rdma_create_qp(id_.get(), domain_.get(), &attributes) != 0) {
    const int error = errno;
    // The connection manager has no attributes to give for a request that it has closed.
    const auto event = error == EINVAL ? next_event(channel_.get()) : std::nullopt;
    if (event && event->type == RDMA_CM_EVENT_REJECTED) throw CallerLeft("the caller has left");
    throw_verbs_error("rdma_create_qp", error);
  }
  queue_pair_.reset(id_.get());
  const std::scoped_lock lock(own_connections().mutex);
  own_connections().all.insert(this);
}

Connection::~Connection() {
  {
    const std::scoped_lock lock(own_connections().mutex);
    own_connections().all.erase(this);
  }
  fence();
}

void Connection::fence() {
  if (!queue_pair_) return;
  rdma_disconnect(id_.get());
  queue_pair_.reset();
}

std::uint32_t Connection::largest_message() const {
  return attributes_of_port(id_->verbs, id_->port_num).max_msg_sz;
}

void Connection::mark_established() {
  if (std::exchange(established_, true)) return;
  // rdma_cm's own delay is 655 ms. Not every device lets it be changed now, and it should never be needed.
  ibv_qp_attr attributes{};
  attributes.min_rnr_timer = kRnrTimer640Microseconds;
  ibv_modify_qp(id_->qp, &attributes, IBV_QP_MIN_RNR_TIMER);
}

std::span<ibv_wc> Connection::poll(std::span<ibv_wc> completions) {
  const int count = ibv_poll_cq(completions_.get(), static_cast<int>(completions.size()), completions.data());
  if (count < 0) throw LinkLost(describe_error("ibv_poll_cq", EIO));
  return completions.first(static_cast<std::size_t>(count));
}

std::optional<std::string> Connection::check_events() {
  const TimePoint now = Clock::now();
  if (std::exchange(slept_, false)) {
    take_completion_events();
    // Most wake-ups are for completions, and need no more system calls.
    if (!armed_ && now < next_check_) return end_;
  } else if (now < next_check_) {
    return end_;
  }
  next_check_ = now + kEventCheckInterval;
  return check_events_now();
}

std::optional<std::string> Connection::check_events_now() {
  bool disconnected = false;
  while (const auto event = next_event(channel_.get())) {
    if (event->type == RDMA_CM_EVENT_ESTABLISHED) {
      mark_established();
    } else if (event->type == RDMA_CM_EVENT_DISCONNECTED) {
      disconnected = true;
    } else if (!end_ && !disconnected && event->type != RDMA_CM_EVENT_ADDR_CHANGE) {
      end_ = describe_event(event->type, event->status);
    }
  }
  // A fault here makes the peer disconnect, so it is looked for after the disconnect and told in its place.
  take_device_events();
  if (const int fault = device_fault_; fault >= 0 && !end_) {
    end_ = fmt::format(
        "the RDMA device reports: {} (event {} = {:#x}). Likely cause: a write that this host could not "
        "take, or a fault in the NIC; see dmesg and the peer's log",
        ibv_event_type_str(static_cast<ibv_event_type>(fault)), fault, fault);
  }
  if (disconnected && !end_) end_ = "it closed the connection";
  return end_;
}

void Connection::take_completion_events() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  if (armed_ && ibv_get_cq_event(completion_channel_.get(), &queue, &context) == 0) {
    ibv_ack_cq_events(queue, 1);
    armed_ = false;
  }
}

void Connection::take_device_events() {
  for (ibv_async_event event{}; ibv_get_async_event(id_->verbs, &event) == 0; ibv_ack_async_event(&event))
    take_device_event(event);
}

void Connection::take_device_event(const ibv_async_event& event) {
  OwnConnections& own = own_connections();
  const std::scoped_lock lock(own.mutex);
  Connection* affected = nullptr;
  switch (event.event_type) {
    case IBV_EVENT_COMM_EST:
      if (Connection* owner = own.find(event.element.qp->qp_context))
        rdma_notify(owner->id(), event.event_type);
      break;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
      affected = own.find(event.element.qp->qp_context);
      break;
    case IBV_EVENT_CQ_ERR:
      affected = own.find(event.element.cq->cq_context);
      break;
    case IBV_EVENT_DEVICE_FATAL:
      for (Connection* connection : own.all) {
        if (connection->id_->verbs == id_->verbs) connection->device_fault_ = event.event_type;
      }
      break;
    case IBV_EVENT_PORT_ERR:
      log::warning("port {} of the RDMA device went down", event.element.port_num);
      break;
    default:
      break;
  }
  if (affected != nullptr) affected->device_fault_ = event.event_type;
}

void Connection::plan_sleep(SleepPlan& plan) {
  if (!armed_) {
    check_returned_error(ibv_req_notify_cq(completions_.get(), 0), "ibv_req_notify_cq");
    armed_ = true;
    // A completion that came before the request raises no event, so the queue needs one more look.
    plan.stay_awake();
    return;
  }
  slept_ = true;
  plan.watch(completion_channel_->fd);
  plan.watch(channel_->fd);
  plan.watch(id_->verbs->async_fd);
}

}  // namespace framewire::rdma
