#include "pipeline/transport/link/rendezvous.h"

#include <fmt/core.h>

#include "pipeline/base/core/log.h"
#include "pipeline/transport/link/rdma/rdma_connect.h"
#include "pipeline/transport/link/shm/shm_connect.h"
#include "pipeline/transport/link/staging_link.h"
#include "pipeline/transport/link/tcp/tcp_connect.h"

namespace framewire {

Rendezvous::Rendezvous(LinkOptions options, std::string step)
    : options_(std::move(options)), step_(std::move(step)) {
  const auto settle = [this](Address& address) {
    if (address.scheme == Scheme::automatic && options_.gpudirect == GpuDirect::require)
      address.scheme = Scheme::rdma;
  };
  settle(options_.address);
  std::ranges::for_each(options_.more_addresses, settle);
  for (const Address& address : options_.listen ? options_.addresses() : std::vector<Address>()) {
    places_.push_back({options_});
    places_.back().options.address = address;
    listen(places_.back());
  }
  log::info("{}: {} {}", step_, options_.listen ? "listening on" : "connecting to",
            to_string(options_.addresses()));
}

void Rendezvous::listen(Place& place) {
  const Scheme scheme = place.options.address.scheme;
  if (scheme == Scheme::shm) return place.listeners.push_back(listen_shm(place.options));
  // RDMA comes first: a peer that finds the TCP port open then knows that RDMA has had its chance.
  if (scheme != Scheme::tcp) {
    try {
      place.listeners.push_back(listen_rdma(place.options));
    } catch (const NoRdma& error) {
      if (scheme == Scheme::rdma) throw;
      place.why_not_rdma = error.reason;
    }
  }
  if (scheme != Scheme::rdma) place.listeners.push_back(listen_tcp(place.options));
}

std::optional<Rendezvous::Meeting> Rendezvous::accept() {
  for (Place& place : places_) {
    if (auto met = accept_at(place)) return met;
  }
  return std::nullopt;
}

std::optional<Rendezvous::Meeting> Rendezvous::accept_at(Place& place) try {
  try {
    if (place.listeners.empty()) listen(place);
  } catch (const std::runtime_error& error) {
    // A NIC that has gone must not keep peers from the others.
    log::sparingly(fmt::format("{}: cannot take a connection: {}", step_, error.what()));
  }
  for (const auto& listener : place.listeners) {
    Accepted accepted = listener->poll();
    if (!accepted.link) continue;
    Meeting result = meeting(std::move(accepted.link), place.options.address.scheme, place.why_not_rdma);
    result.descriptors = accepted.descriptors;
    return result;
  }
  return std::nullopt;
} catch (const ListenerLost&) {
  place.listeners.clear();
  throw;
}

void Rendezvous::plan_sleep(SleepPlan& plan) {
  constexpr std::chrono::milliseconds kListenAgainAfter(250);
  for (const Place& place : places_) {
    if (place.listeners.empty()) plan.no_later_than(Clock::now() + kListenAgainAfter);
    for (const auto& listener : place.listeners) listener->plan_sleep(plan);
  }
}

Rendezvous::Meeting Rendezvous::dial(const ConnectTimer& timer) {
  switch (options_.address.scheme) {
    case Scheme::rdma:
      return meeting(dial_rdma(options_, timer), Scheme::rdma);
    case Scheme::tcp:
      return meeting(dial_tcp(options_, timer), Scheme::tcp);
    case Scheme::shm:
      return meeting(dial_shm(options_, timer), Scheme::shm);
    case Scheme::automatic:
      break;
  }
  return dial_rdma_else_tcp(timer);
}

Rendezvous::Meeting Rendezvous::dial_rdma_else_tcp(const ConnectTimer& timer) {
  // Asked first, or a peer that starts between our two attempts would get TCP for no reason.
  // NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): the analyser does not follow exceptions
  const bool peer_is_up = tcp_port_is_open(options_, timer);
  std::string reason;
  try {
    return meeting(dial_rdma(options_, timer.renewed()), Scheme::automatic);
  } catch (const NoRdma& error) {
    reason = error.reason;
  } catch (const Unreachable& error) {
    reason = fmt::format("the peer does not answer by RDMA ({})", error.what());
  }
  if (!peer_is_up) throw Unreachable("its TCP port is closed, and " + reason);
  return meeting(dial_tcp(options_, timer.renewed()), Scheme::automatic, reason);
}

Rendezvous::Meeting Rendezvous::meeting(std::unique_ptr<Link> link, Scheme asked_for,
                                        const std::string& why_not_rdma) const {
  Meeting result{.peer_takes_compressed = link->peer_takes_compressed,
                 .tells_identity = link->tells_identity};
  result.link = with_staging(std::move(link), options_);
  if (asked_for == Scheme::automatic && result.link->status().transport == "tcp") {
    result.fallback = {
        step_,
        "transport",
        "rdma",
        "tcp",
        why_not_rdma,
        "give both hosts an RDMA device with an address on the same network ('framewire doctor' "
        "checks them), or write tcp:// to choose TCP"};
  }
  return result;
}

}  // namespace framewire
