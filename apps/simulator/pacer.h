#pragma once

#include <algorithm>
#include <functional>
#include <thread>

#include "pipeline/base/core/clock.h"

namespace framewire::simulator {

/// Is asked often whether to stop.
using StopTest = std::function<bool()>;
inline constexpr std::chrono::milliseconds kStopTestEvery(50);

/// Spaces events evenly. Time that was lost is not made up for, since a burst could overrun a receiver.
class Pacer {
 public:
  Pacer(double per_second, StopTest stopped)
      : period_(from_seconds(1 / per_second)), stopped_(std::move(stopped)) {}

  /// Waits until the next is due. Returns false if it is to stop.
  bool wait() {
    constexpr std::chrono::milliseconds kLongestCatchUp(1);
    while (!stopped_()) {
      const TimePoint now = Clock::now();
      if (now >= due_) {
        due_ = std::max(due_, now - kLongestCatchUp) + period_;
        return true;
      }
      std::this_thread::sleep_until(std::min(due_, now + kStopTestEvery));
    }
    return false;
  }

 private:
  Duration period_;
  StopTest stopped_;
  TimePoint due_{};
};

}  // namespace framewire::simulator
