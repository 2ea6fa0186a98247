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
  if (options_.address.scheme == Scheme::automatic && options_.gpudirect == GpuDirect::require) {
    options_.address.scheme = Scheme::rdma;
  }
  if (options_.listen) listen();
  log::info("{}: {} {}", step_, options_.listen ? "listening on" : "connecting to",
            to_string(options_.address));
}

void Rendezvous::listen() {
  const Scheme scheme = options_.address.scheme;
  if (scheme == Scheme::shm) return listeners_.push_back(listen_shm(options_));
  // RDMA comes first: a peer that finds the TCP port open then knows that RDMA has had its chance.
  if (scheme != Scheme::tcp) {
    try {
      listeners_.push_back(listen_rdma(options_));
    } catch (const NoRdma& error) {
      if (scheme == Scheme::rdma) throw;
      why_not_rdma_ = error.reason;
    }
  }
  if (scheme != Scheme::rdma) listeners_.push_back(listen_tcp(options_));
}

std::optional<Rendezvous::Meeting> Rendezvous::accept() try {
  if (listeners_.empty()) listen();
  for (const auto& listener : listeners_) {
    Accepted accepted = listener->poll();
    if (!accepted.link) continue;
    Meeting result = meeting(std::move(accepted.link), why_not_rdma_);
    result.descriptors = accepted.descriptors;
    return result;
  }
  return std::nullopt;
} catch (const ListenerLost&) {
  listeners_.clear();
  throw;
}

void Rendezvous::plan_sleep(SleepPlan& plan) {
  for (const auto& listener : listeners_) listener->plan_sleep(plan);
}

Rendezvous::Meeting Rendezvous::dial(const ConnectTimer& timer) {
  switch (options_.address.scheme) {
    case Scheme::rdma:
      return meeting(dial_rdma(options_, timer));
    case Scheme::tcp:
      return meeting(dial_tcp(options_, timer));
    case Scheme::shm:
      return meeting(dial_shm(options_, timer));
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
    return meeting(dial_rdma(options_, timer.renewed()));
  } catch (const NoRdma& error) {
    reason = error.reason;
  } catch (const Unreachable& error) {
    reason = fmt::format("the peer does not answer by RDMA ({})", error.what());
  }
  if (!peer_is_up) throw Unreachable("its TCP port is closed, and " + reason);
  return meeting(dial_tcp(options_, timer.renewed()), reason);
}

Rendezvous::Meeting Rendezvous::meeting(std::unique_ptr<Link> link, const std::string& why_not_rdma) const {
  Meeting result{.peer_takes_compressed = link->peer_takes_compressed};
  result.link = with_staging(std::move(link), options_);
  if (options_.address.scheme == Scheme::automatic && result.link->status().transport == "tcp") {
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
