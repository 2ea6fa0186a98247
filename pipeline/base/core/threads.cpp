#include "pipeline/base/core/threads.h"

#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/log.h"
#include "pipeline/base/core/parallel.h"

namespace framewire {
namespace {

constexpr int kCoresToSpare = 8;
// Waking a thread takes some 50 us. That dwarfs a small frame's work, so pollers stay awake between such
// frames down to 500 a second. A large frame takes far longer to arrive, and they only bridge short waits.
constexpr std::chrono::microseconds kSmallFrameBusyPoll(2000);
constexpr std::chrono::microseconds kLargeFrameBusyPoll(100);

void pin_this_thread(int core) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(core, &set);
  if (const int error = ::pthread_setaffinity_np(::pthread_self(), sizeof set, &set)) {
    log::warning("cannot pin a poller to core {}: {}", core, errno_text(error));
  }
}

}  // namespace

std::jthread start_thread(std::string name, std::function<void()> body) {
  constexpr std::size_t kLongestName = 15;
  return std::jthread([name = std::move(name), body = std::move(body)] {
    ::pthread_setname_np(::pthread_self(), ("fw-" + name).substr(0, kLongestName).c_str());
    body();
  });
}

bool core_is_usable(int core) {
  cpu_set_t set;
  return core >= 0 && core < CPU_SETSIZE && ::sched_getaffinity(0, sizeof set, &set) == 0 &&
         CPU_ISSET(core, &set);
}

Pollers::Pollers(std::vector<int> cores, std::optional<Duration> busy_poll)
    : cores_(std::move(cores)), automatic_(!busy_poll), busy_poll_(busy_poll.value_or(Duration::zero())) {}

void Pollers::suit_frames(std::size_t frame_bytes) {
  if (!automatic_ || usable_cores() < kCoresToSpare) return;
  busy_poll_ = frame_bytes <= kSmallFrameBytes ? kSmallFrameBusyPoll : kLargeFrameBusyPoll;
}

std::jthread Pollers::start(std::string name, std::function<void()> body) {
  const std::size_t index = started_++;
  const int core = index < cores_.size() ? cores_[index] : -1;
  return start_thread(std::move(name), [core, body = std::move(body)] {
    if (core >= 0) pin_this_thread(core);
    // The default slack of 50 us would more than double a nap.
    ::prctl(PR_SET_TIMERSLACK, 1000UL);
    body();
  });
}

}  // namespace framewire
