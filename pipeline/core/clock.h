#pragma once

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
  double seconds() const { return to_seconds(open_ > 0 ? total_ + (Clock::now() - since_) : total_); }

 private:
  std::size_t open_ = 0;
  TimePoint since_;
  Duration total_{};
};

}  // namespace framewire
