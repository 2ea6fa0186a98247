#include "pipeline/transport/endpoint/endpoint.h"

#include <fmt/core.h>

namespace framewire {
namespace {

void add_to(LinkStatus& total, const LinkStatus& one) {
  // A connection that ended before it carried anything says nothing of the path.
  if (total.transport.empty() || one.data_path != LinkStatus().data_path) total.data_path = one.data_path;
  total.transport = one.transport;
  total.staged_bytes += one.staged_bytes;
  total.busy_s += one.busy_s;
}

}  // namespace

Endpoint::Endpoint(std::string name, const char* peer, std::size_t peers, LinkOptions options,
                   const EndpointContext& context)
    : name_(std::move(name)),
      options_(std::move(options)),
      context_(context),
      waker_(context.control.make_waker()),
      connections_(peers),
      peer_(peer) {}

void Endpoint::run() noexcept {
  Spinner spinner(Duration::zero());
  while (!is_finished(Clock::now())) {
    try {
      const Activity activity = turn();
      // Only frames keep a poller awake: between heartbeats it sleeps at once.
      if (activity == Activity::frames) spinner = Spinner(context_.pollers.busy_poll());
      if (activity == Activity::none && spinner.should_sleep(false) && !is_finished(Clock::now())) sleep();
    } catch (const std::exception& error) {
      context_.control.halt_with(named(Failure::from(error)));
    }
  }
  for (std::size_t peer = 0; peer < connections_.size(); ++peer) fence(peer, Clock::now());
}

Endpoint::Activity Endpoint::turn() {
  // Taken first: if this process was itself held up, what came meanwhile is read before a peer is judged.
  const TimePoint now = Clock::now();
  bool worked = false;
  bool frames = false;
  for (std::size_t peer = 0; peer < connections_.size(); ++peer) {
    if (!connections_[peer]) continue;
    worked |= connections_[peer]->listen(now, [&](const LinkEvents& events) {
      frames |= !events.arrived.empty() || !events.written.empty();
      take_link_events(peer, events, now);
    });
    if (connections_[peer]->take_attached()) on_attached(peer);
  }
  frames |= take_commands(now);
  advance(now);
  for (const auto& connection : connections_) worked |= connection && connection->speak();
  perform_actions(now);
  for (std::size_t peer = 0; peer < connections_.size(); ++peer) {
    if (!connections_[peer] || !connections_[peer]->is_over(now)) continue;
    fence(peer, now);
    worked = true;
  }
  worked |= meet_peers(now);
  status_is_stale_ |= (worked || frames) && context_.process.on_link_status;
  if (status_is_stale_ && now >= next_status_at_) publish_status(now);
  if (frames) return Activity::frames;
  return worked ? Activity::other : Activity::none;
}

void Endpoint::sleep() {
  SleepPlan plan;
  plan.no_later_than(deadline());
  if (status_is_stale_) plan.no_later_than(next_status_at_);
  for (const auto& connection : connections_) {
    if (connection) connection->plan_sleep(plan);
  }
  waker_->sleep(std::move(plan));
}

void Endpoint::publish_status(TimePoint now) {
  status_is_stale_ = false;
  next_status_at_ = now + kStatusInterval;
  StepReport report{name_};
  describe_link(report);
  if (report.link) context_.process.on_link_status(report);
}

std::shared_ptr<PeerFinder> Endpoint::open_finder(const Address& address) const try {
  LinkOptions options = options_;
  options.address = address;
  auto finder = context_.process.keep<PeerFinder>(name_ + " " + to_string(address), options, name_);
  finder->notify(waker_);
  return finder;
} catch (const std::exception& error) {
  named(Failure::from(error)).raise();
}

void Endpoint::open_connection(std::size_t peer, NewPeer met, protocol::Machine& machine,
                               const std::string& address) {
  if (met.fallback) context_.control.add_fallback(*met.fallback);
  connections_[peer] = std::make_unique<PeerConnection>(
      std::move(met), machine, fmt::format("lost the {} on {}: ", peer_, address), options_.timeout);
}

void Endpoint::prepare_for_paths(NewPeer& met, std::shared_ptr<PathRecord> first) const {
  if (!met.identity) return;
  auto bond = std::make_unique<Bond>(std::move(met.link), std::move(first), options_, name_, *waker_);
  met.bond = bond.get();
  met.link = std::move(bond);
}

void Endpoint::attach(std::size_t peer, Ring ring, bool in_use, bool lengths_vary) {
  const auto report_fallback = [this](Fallback fallback) {
    fallback.step = name_;
    context_.control.add_fallback(fallback);
  };
  connections_[peer]->attach(std::move(ring), {context_.device, {}, report_fallback, in_use, lengths_vary},
                             *waker_);
}

void Endpoint::fence(std::size_t peer, TimePoint now) {
  if (!connections_[peer]) return;
  add_to(past_, connections_[peer]->status());
  connections_[peer].reset();
  on_fenced(peer, now);
}

bool Endpoint::has_connections() const {
  return std::ranges::any_of(connections_, [](const auto& connection) { return connection != nullptr; });
}

TimePoint Endpoint::first_peer_due(TimePoint start) const {
  constexpr std::chrono::milliseconds kOneAttempt(500);
  return start +
         std::max<Duration>(options_.connect_timeout, options_.listen ? Duration::zero() : kOneAttempt);
}

Failure Endpoint::no_peer_came(const std::string& addresses, const std::string& last_answer) const {
  return {
      fmt::format("no {} {} {} within {:g} s{}. Start it with the same address, or raise 'connect_timeout'",
                  peer_, options_.listen ? "connected to" : "answered at", addresses,
                  to_seconds(options_.connect_timeout), last_attempt(last_answer))};
}

std::string Endpoint::last_attempt(const std::string& answer) {
  return answer.empty() ? "" : fmt::format(" (last attempt: {})", answer);
}

std::string Endpoint::did_not_return() const {
  return fmt::format(". It did not return within {:g} s, which is 'connect_timeout'",
                     to_seconds(options_.connect_timeout));
}

void Endpoint::describe_link(StepReport& report) const {
  LinkStatus total = past_;
  for (const auto& connection : connections_) {
    if (connection) add_to(total, connection->status());
  }
  if (total.transport.empty()) return;
  report.busy_s = total.busy_s / static_cast<double>(connections_.size());
  count(report.link.emplace(StepReport::Link{total.transport, total.data_path, total.staged_bytes}));
  report.link->checksums = checksums_.value_or(false);
}

void Endpoint::describe_compression(StepReport& report, const FrameFormat& format) {
  if (!format.is_compressed() || report.bytes == 0) return;
  report.summary["compression_ratio"] =
      static_cast<double>(report.frames * format.with(Codec::none).bytes()) /
      static_cast<double>(report.bytes);
}

Failure Endpoint::named(Failure failure) const {
  failure.message = name_ + ": " + failure.message;
  return failure;
}

}  // namespace framewire
