#include "pipeline/base/core/waker.h"

#include <sys/eventfd.h>

#include "pipeline/base/core/error.h"

namespace framewire {
namespace {

void relax_cpu() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

bool SleepPlan::wait() {
  timespec timeout{};
  if (const TimePoint now = Clock::now(); until_ > now) {
    const auto left = std::chrono::nanoseconds(until_ - now).count();
    timeout = {left / 1'000'000'000, left % 1'000'000'000};
  }
  const int ready =
      ::ppoll(fds_.data(), fds_.size(), until_ == TimePoint::max() ? nullptr : &timeout, nullptr);
  if (ready < 0 && errno != EINTR) throw_errno("cannot wait for events");
  return ready > 0;
}

bool is_ready(int fd, short events) {
  pollfd request{fd, events, 0};
  return ::poll(&request, 1, 0) > 0;
}

UniqueFd make_event_fd() {
  UniqueFd fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!fd) throw_errno("cannot create an event descriptor");
  return fd;
}

void signal_event_fd(int fd) noexcept { ::eventfd_write(fd, 1); }

void clear_event_fd(int fd) noexcept {
  eventfd_t count = 0;
  ::eventfd_read(fd, &count);
}

void Waker::wake() noexcept {
  if (state_.exchange(State::woken) == State::asleep) signal_event_fd(fd_.get());
}

void Waker::sleep(SleepPlan plan) {
  if (state_.exchange(State::asleep) != State::woken) {
    plan.watch(fd_.get());
    if (plan.wait()) clear_event_fd(fd_.get());
  }
  // An exchange, so that this thread sees all that the waking thread wrote.
  state_.exchange(State::awake);
}

bool Spinner::should_sleep(bool worked) {
  if (worked) {
    idle_ = false;
    return false;
  }
  const TimePoint now = Clock::now();
  if (!std::exchange(idle_, true)) idle_since_ = now;
  if (now - idle_since_ >= budget_) return true;
  relax_cpu();
  return false;
}

}  // namespace framewire
