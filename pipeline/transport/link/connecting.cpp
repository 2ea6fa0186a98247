#include "pipeline/transport/link/connecting.h"

#include <fmt/core.h>

#include "pipeline/base/core/log.h"
#include "pipeline/transport/link/socket_address.h"

namespace framewire {

std::optional<std::string> Greeting::objection(const LinkOptions& ours) const {
  if (magic != kMagic) return "the peer is not framewire";
  if (version != kVersion) {
    return fmt::format("the peer's link version is {} and ours is {}; update the older end", version,
                       kVersion);
  }
  if (role != LinkRole::sender && role != LinkRole::receiver) return "the peer's role is unknown";
  if (role == ours.role) {
    return fmt::format("both ends {}; one needs a 'send' step and the other a 'receive'",
                       role == LinkRole::sender ? "send" : "receive");
  }
  if ((has_token != 0) != ours.token.has_value()) {
    return fmt::format("{} has a token and {} has none; give both ends the same 'token_file'",
                       ours.token ? "this end" : "the peer", ours.token ? "the peer" : "this end");
  }
  return std::nullopt;
}

bool is_open_to_strangers(const LinkOptions& options) {
  return options.address.scheme != Scheme::shm && !options.token && options.allow.empty() &&
         !stays_on_loopback(options.address);
}

std::optional<std::string> objection_to_address(const sockaddr& address, const LinkOptions& options) {
  const auto has_it = [&](const AddressRange& range) { return range.contains(address); };
  if (options.allow.empty() || std::ranges::any_of(options.allow, has_it)) return std::nullopt;
  return "its address is not among those in 'allow'";
}

void log_turned_away(const std::string& peer, const std::string& reason) {
  log::sparingly(fmt::format("turned away a connection from {}: {}", peer, reason));
}

void ConnectTimer::await(int fd, short events) const {
  while (!is_ready(fd, events)) {
    if (Clock::now() >= deadline_ || control_.stopping()) throw Unreachable("no answer came");
    SleepPlan plan;
    plan.watch(fd, events);
    plan.no_later_than(deadline_);
    waker_.sleep(std::move(plan));
  }
}

int ConnectTimer::milliseconds_left() const {
  const auto left = std::chrono::duration_cast<std::chrono::milliseconds>(deadline_ - Clock::now());
  return static_cast<int>(std::max<std::int64_t>(1, left.count()));
}

}  // namespace framewire
