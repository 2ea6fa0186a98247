#include "pipeline/transport/link/rdma/rdma_connect.h"

#include <fcntl.h>
#include <fmt/core.h>

#include "pipeline/transport/link/rdma/path_settings.h"
#include "pipeline/transport/link/rdma/rdma_link.h"
#include "pipeline/transport/link/rdma/verbs_error.h"
#include "pipeline/transport/link/socket_address.h"

namespace framewire {
namespace {

using namespace rdma;

constexpr int kBacklog = 2 * kMaxPeers;
/// A link's channels, for events and for completions.
constexpr std::size_t kRdmaDescriptors = 2;

CmId create_id(rdma_event_channel* channel) {
  rdma_cm_id* created = nullptr;
  check_errno(rdma_create_id(channel, &created, nullptr, RDMA_PS_TCP), "rdma_create_id");
  return CmId(created);
}

constexpr const char* kIsIwarp = "the device speaks iWARP, which has no RDMA WRITE with an immediate";

/// An ID on a wildcard address has no device yet.
bool is_on_iwarp(const rdma_cm_id& id) {
  return id.verbs != nullptr && id.verbs->device->transport_type == IBV_TRANSPORT_IWARP;
}

/// rdma_cm says "address not available" for a busy port too, if either listener has a wildcard address.
bool can_bind_another_port(rdma_event_channel* channel, Address address) {
  address.port = 0;
  return rdma_bind_addr(create_id(channel).get(), resolve(address).front().get()) == 0;
}

rdma_conn_param parameters(const Greeting& greeting) {
  rdma_conn_param result{};
  result.private_data = &greeting;
  result.private_data_len = sizeof greeting;
  result.retry_count = kRetries;
  // This means "for ever": a peer that is slow to post receives is judged by its heartbeats.
  result.rnr_retry_count = 7;
  return result;
}

/// Returns the peer's greeting, if the event has one.
Greeting await_event(rdma_event_channel* channel, rdma_cm_event_type wanted, const LinkOptions& options,
                     const ConnectTimer& timer) {
  std::optional<CmEvent> event;
  while (!(event = next_event(channel))) timer.await(channel->fd, POLLIN);
  if (event->type == wanted) return event->greeting.value_or(Greeting{});
  if (event->type == RDMA_CM_EVENT_REJECTED && event->greeting &&
      event->greeting->magic == Greeting::kMagic) {
    if (const auto objection = event->greeting->objection(options)) {
      throw InputError(fmt::format("cannot use {}: {}", to_string(options.address), *objection));
    }
  }
  throw Unreachable(describe_event(event->type, event->status));
}

NoRdma no_device_for(const Address& address) {
  return NoRdma(fmt::format("no RDMA device serves {}; use the IP address of an RDMA port", address.host));
}

class RdmaListener final : public Listener {
 public:
  RdmaListener(const LinkOptions& options, std::optional<std::uint64_t> ticket)
      : options_(options), ticket_(ticket), channel_(open_event_channel()), id_(create_id(channel_.get())) {
    if (rdma_bind_addr(id_.get(), resolve(options.address).front().get()) != 0 ||
        rdma_listen(id_.get(), kBacklog) != 0) {
      const int error = errno;
      if (error == ENODEV) throw no_device_for(options.address);
      const bool is_busy = error == EADDRNOTAVAIL && can_bind_another_port(channel_.get(), options.address);
      throw_cannot_listen(options.address, is_busy ? EADDRINUSE : error);
    }
    if (is_on_iwarp(*id_)) throw NoRdma(kIsIwarp);
  }

  Accepted poll() override {
    while (const auto event = next_event(channel_.get())) {
      if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL)
        throw ListenerLost(describe_event(event->type, event->status));
      if (event->type != RDMA_CM_EVENT_CONNECT_REQUEST) continue;
      if (auto link = answer(*event)) return {std::move(link), kRdmaDescriptors};
    }
    return {};
  }

  void plan_sleep(SleepPlan& plan) override { plan.watch(channel_->fd); }

 private:
  std::unique_ptr<Link> answer(const CmEvent& request) const {
    EventChannel own_channel;  // declared first, as the ID must go before it
    CmId id(request.id);
    const Greeting reply = Greeting::reply_to(request.greeting.value_or(Greeting{}), options_);
    const sockaddr& peer = *rdma_get_peer_addr(id.get());
    auto objection = objection_to_address(peer, options_);
    if (!objection) objection = request.greeting.value_or(Greeting{.magic = 0}).objection(options_);
    if (!objection && ticket_ && request.greeting->link_id != *ticket_)
      objection = "it is not the peer that is expected";
    if (!objection && is_on_iwarp(*id)) objection = kIsIwarp;
    if (objection) {
      log_turned_away(host_of(peer), *objection);
      if (options_.on_turned_away && !objection_to_address(peer, options_))
        options_.on_turned_away(host_of(peer), *objection);
      rdma_reject(id.get(), &reply, sizeof reply);
      return nullptr;
    }
    // With no descriptor to spare, libibverbs would say that there is no device.
    if (!UniqueFd(::fcntl(channel_->fd, F_DUPFD_CLOEXEC, 0)))
      throw_errno("'ulimit -n' leaves no room for it");
    // With a channel of its own, the link can outlive this listener.
    own_channel = open_event_channel();
    check_errno(rdma_migrate_id(id.get(), own_channel.get()), "rdma_migrate_id");
    const std::string caller = host_of(peer);
    std::unique_ptr<RdmaLink> link;
    int error = 0;
    try {
      link = std::make_unique<RdmaLink>(std::move(own_channel), std::move(id), options_);
      link->tells_identity = reply.has(Greeting::kIdentity);
      error = accept_with_path_options(request.id, parameters(reply), options_);
    } catch (const CallerLeft&) {
      error = EINVAL;
    }
    if (error == 0) return link;
    log_turned_away(
        caller, error == EINVAL ? "it gave up before it was answered" : describe_error("rdma_accept", error));
    return nullptr;
  }

  LinkOptions options_;
  std::optional<std::uint64_t> ticket_;
  EventChannel channel_;
  CmId id_;
};

}  // namespace

std::unique_ptr<Listener> listen_rdma(const LinkOptions& options, std::optional<std::uint64_t> ticket) {
  return std::make_unique<RdmaListener>(options, ticket);
}

std::unique_ptr<Link> dial_rdma(const LinkOptions& options, const ConnectTimer& timer, std::uint64_t ticket) {
  EventChannel channel = open_event_channel();
  rdma_event_channel* events = channel.get();
  CmId id = create_id(events);
  set_path_options(id.get(), options);
  if (auto source = source_of(options.address); source && rdma_bind_addr(id.get(), source->get()) != 0) {
    if (errno == ENODEV) throw no_device_for({.host = options.address.source});
    throw_cannot_dial_from(options.address, errno);
  }
  if (rdma_resolve_addr(id.get(), nullptr, resolve(options.address).front().get(),
                        timer.milliseconds_left()) != 0) {
    if (errno == ENODEV) throw no_device_for(options.address);
    throw Unreachable(describe_error("rdma_resolve_addr", errno));
  }
  await_event(events, RDMA_CM_EVENT_ADDR_RESOLVED, options, timer);
  if (is_on_iwarp(*id)) throw NoRdma(kIsIwarp);
  if (rdma_resolve_route(id.get(), timer.milliseconds_left()) != 0) {
    throw Unreachable(describe_error("rdma_resolve_route", errno));
  }
  await_event(events, RDMA_CM_EVENT_ROUTE_RESOLVED, options, timer);

  auto link = std::make_unique<RdmaLink>(std::move(channel), std::move(id), options);
  Greeting greeting = Greeting::from(options);
  greeting.link_id = ticket;
  rdma_conn_param request = parameters(greeting);
  check_errno(rdma_connect(link->connection().id(), &request), "rdma_connect");
  const Greeting reply = await_event(events, RDMA_CM_EVENT_ESTABLISHED, options, timer);
  link->tells_identity = greeting.has(Greeting::kIdentity) && reply.has(Greeting::kIdentity);
  link->connection().mark_established();
  return link;
}

}  // namespace framewire
