#include "pipeline/transport/link/accepting.h"

#include <sys/resource.h>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/log.h"

namespace framewire {

std::size_t descriptors_for_callers() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return std::max<std::size_t>(limit.rlim_cur / 16, 2);
}

UniqueFd Acceptor::accept(SocketAddress& peer) {
  constexpr std::chrono::milliseconds kRest(100);
  UniqueFd fd(::accept4(listener_, peer.get(), &peer.length, SOCK_NONBLOCK | SOCK_CLOEXEC));
  const int error = fd ? 0 : errno;
  const bool no_room = error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM;
  if (no_room && is_ready(listener_, POLLIN)) {
    log::sparingly(
        fmt::format("a connection has to wait: {}; if this lasts, raise 'ulimit -n'", errno_text(error)));
    resting_until_ = Clock::now() + kRest;
  }
  return fd;
}

void Acceptor::plan_sleep(SleepPlan& plan) const {
  Clock::now() < resting_until_ ? plan.no_later_than(resting_until_) : plan.watch(listener_);
}

}  // namespace framewire
