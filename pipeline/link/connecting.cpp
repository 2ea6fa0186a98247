#include "pipeline/link/connecting.h"

#include <fmt/core.h>

namespace framewire {

std::optional<std::string> Greeting::objection(LinkRole our_role) const {
  if (magic != kMagic) return "the peer is not framewire";
  if (version != kVersion) {
    return fmt::format("the peer's link version is {} and ours is {}; update the older end", version,
                       kVersion);
  }
  if (role != LinkRole::sender && role != LinkRole::receiver) return "the peer's role is unknown";
  if (role == our_role) {
    return fmt::format("both ends {}; one needs a 'send' step and the other a 'receive'",
                       role == LinkRole::sender ? "send" : "receive");
  }
  return std::nullopt;
}

void Patience::await(int fd, short events) const {
  while (!is_ready(fd, events)) {
    if (Clock::now() >= deadline_ || control_.stopping()) throw Unreachable("no answer came");
    SleepPlan plan;
    plan.watch(fd, events);
    plan.no_later_than(deadline_);
    waker_.sleep(std::move(plan));
  }
}

int Patience::milliseconds_left() const {
  const auto left = std::chrono::duration_cast<std::chrono::milliseconds>(deadline_ - Clock::now());
  return static_cast<int>(std::max<std::int64_t>(1, left.count()));
}

}  // namespace framewire
