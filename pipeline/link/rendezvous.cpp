#include "pipeline/link/rendezvous.h"

#include <fmt/core.h>

#include "pipeline/core/log.h"
#include "pipeline/link/rdma/rdma_connect.h"
#include "pipeline/link/shm/shm_connect.h"
#include "pipeline/link/staging_link.h"
#include "pipeline/link/tcp/tcp_connect.h"

namespace framewire {
namespace {

constexpr std::chrono::milliseconds kRedialInterval(50);

}  // namespace

Rendezvous::Rendezvous(LinkOptions options, std::string step, RunControl& control)
    : options_(std::move(options)),
      step_(std::move(step)),
      control_(control),
      waker_(control.make_waker()),
      deadline_(Clock::now() + options_.connect_timeout) {
  if (options_.address.scheme == Scheme::automatic && options_.gpudirect == GpuDirect::require) {
    options_.address.scheme = Scheme::rdma;
  }
  if (options_.listen) listen();
  log::info("{}: {} {}", step_, options_.listen ? "listening on" : "connecting to",
            to_string(options_.address));
}

void Rendezvous::listen() {
  const Scheme scheme = options_.address.scheme;
  if (scheme == Scheme::shm) listeners_.push_back(listen_shm(options_));
  // RDMA comes first: a peer that finds the TCP port open then knows that RDMA has had its chance.
  if (scheme == Scheme::rdma || scheme == Scheme::automatic) {
    try {
      listeners_.push_back(listen_rdma(options_));
    } catch (const NoRdma& error) {
      if (scheme == Scheme::rdma) throw;
      why_not_rdma_ = error.reason;
    }
  }
  if (scheme == Scheme::tcp || scheme == Scheme::automatic) listeners_.push_back(listen_tcp(options_));
}

std::unique_ptr<Link> Rendezvous::next() {
  while (!control_.stopping()) {
    if (auto link = options_.listen ? accept() : dial()) return with_staging(std::move(link), options_);
    if (Clock::now() >= deadline_) {
      throw RunError(
          fmt::format("no {} {} {} within {:g} s{}. Start it with the same address, or raise "
                      "'connect_timeout'",
                      options_.role == LinkRole::sender ? "receiver" : "sender",
                      options_.listen ? "connected to" : "answered at", to_string(options_.address),
                      to_seconds(options_.connect_timeout), last_answer_));
    }
    SleepPlan plan;
    plan.no_later_than(options_.listen ? deadline_ : Clock::now() + kRedialInterval);
    for (const auto& listener : listeners_) listener->plan_sleep(plan);
    waker_->sleep(std::move(plan));
  }
  return nullptr;
}

std::unique_ptr<Link> Rendezvous::accept() {
  for (const auto& listener : listeners_) {
    if (auto link = listener->poll()) {
      if (options_.address.scheme == Scheme::automatic && link->status().transport == "tcp") {
        report_tcp_fallback(why_not_rdma_);
      }
      return link;
    }
  }
  return nullptr;
}

std::unique_ptr<Link> Rendezvous::dial() {
  try {
    switch (options_.address.scheme) {
      case Scheme::rdma:
        return dial_rdma(options_, patience());
      case Scheme::tcp:
        return dial_tcp(options_, patience());
      case Scheme::shm:
        return dial_shm(options_, patience());
      case Scheme::automatic:
        return dial_rdma_else_tcp();
    }
  } catch (const Unreachable& error) {
    last_answer_ = fmt::format(" (last attempt: {})", error.what());
  }
  return nullptr;
}

std::unique_ptr<Link> Rendezvous::dial_rdma_else_tcp() {
  // Asked first, or a peer that starts between our two attempts would get TCP for no reason.
  // NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): the analyser does not follow exceptions
  const bool peer_is_up = tcp_port_is_open(options_, patience());
  std::string reason;
  try {
    return dial_rdma(options_, patience());
  } catch (const NoRdma& error) {
    reason = error.reason;
  } catch (const Unreachable& error) {
    reason = fmt::format("the peer does not answer by RDMA ({})", error.what());
  }
  if (!peer_is_up) throw Unreachable("its TCP port is closed, and " + reason);
  auto link = dial_tcp(options_, patience());
  report_tcp_fallback(reason);
  return link;
}

Patience Rendezvous::patience() const {
  constexpr std::chrono::milliseconds kShortestAttempt(500);
  const TimePoint now = Clock::now();
  return {std::min(now + options_.timeout, std::max(deadline_, now + kShortestAttempt)), control_, *waker_};
}

void Rendezvous::report_tcp_fallback(const std::string& reason) {
  control_.add_fallback(
      {step_, "transport", "rdma", "tcp", reason,
       "give both hosts an RDMA device with an address on the same network ('framewire doctor' "
       "checks them), or write tcp:// to choose TCP"});
}

}  // namespace framewire
