#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace framewire {

using Clock = std::chrono::steady_clock;
using TimePoint = Clock::time_point;
using Duration = Clock::duration;

inline double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

inline Duration from_seconds(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

inline std::int64_t utc_now_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// Adds up the time during which at least one piece of work was under way.
class BusyClock {
 public:
  void begin() {
    if (open_++ == 0) since_ = Clock::now();
  }
  void end() {
    if (--open_ == 0) total_ += Clock::now() - since_;
  }
  bool is_busy() const { return open_ > 0; }
  double seconds() const { return to_seconds(open_ > 0 ? total_ + (Clock::now() - since_) : total_); }

 private:
  std::size_t open_ = 0;
  TimePoint since_;
  Duration total_{};
};

/// The same for one thread's work, which others may read while it is under way.
class SharedBusyClock {
 public:
  /// Counts for as long as it lives.
  class Work {
   public:
    Work(SharedBusyClock& clock, TimePoint start) : clock_(clock) { clock_.add(1 - 2 * ticks(start)); }
    Work(const Work&) = delete;
    Work& operator=(const Work&) = delete;
    ~Work() { clock_.add(2 * ticks(Clock::now()) - 1); }

   private:
    SharedBusyClock& clock_;
  };

  double seconds() const {
    const Duration::rep state = state_.load(std::memory_order_relaxed);
    return to_seconds(Duration(state % 2 == 0 ? state / 2 : (state - 1) / 2 + ticks(Clock::now())));
  }

 private:
  static Duration::rep ticks(TimePoint time) { return time.time_since_epoch().count(); }
  void add(Duration::rep change) {
    state_.store(state_.load(std::memory_order_relaxed) + change, std::memory_order_relaxed);
  }

  /// One word, so that it needs no lock: twice the total, or during work 1 + twice the total less its start.
  std::atomic<Duration::rep> state_{0};
};

}  // namespace framewire
