#pragma once

#include <poll.h>

#include <algorithm>
#include <atomic>
#include <vector>

#include "pipeline/base/core/clock.h"
#include "pipeline/base/core/unique_fd.h"

namespace framewire {

/// What, besides its Waker, ends a thread's sleep.
class SleepPlan {
 public:
  void watch(int fd, short events = POLLIN) { fds_.push_back({fd, events, 0}); }
  void no_later_than(TimePoint time) { until_ = std::min(until_, time); }
  /// For work that signals nothing, such as a copy on the GPU: look again very soon.
  void nap() { no_later_than(Clock::now() + std::chrono::microseconds(30)); }
  void stay_awake() { until_ = TimePoint::min(); }

  /// Blocks until a watched descriptor is ready or the time has come, and says whether one is.
  bool wait();

 private:
  std::vector<pollfd> fds_;
  TimePoint until_ = TimePoint::max();
};

bool is_ready(int fd, short events);

UniqueFd make_event_fd();
void signal_event_fd(int fd) noexcept;
void clear_event_fd(int fd) noexcept;

/// Wakes one thread. A wake-up is never lost, and costs a system call only if that thread sleeps.
class Waker {
 public:
  void wake() noexcept;
  /// Returns at once if wake() was called since the last sleep.
  void sleep(SleepPlan plan = {});

 private:
  enum class State { awake, woken, asleep };
  std::atomic<State> state_{State::awake};
  UniqueFd fd_ = make_event_fd();
};

/// Decides when a polling thread has been without work for long enough to sleep.
class Spinner {
 public:
  explicit Spinner(Duration budget) : budget_(budget) {}

  /// Called once a turn of the loop.
  bool should_sleep(bool worked);

 private:
  Duration budget_;
  TimePoint idle_since_;
  bool idle_ = false;
};

}  // namespace framewire
