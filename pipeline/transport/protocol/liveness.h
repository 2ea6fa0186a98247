#pragma once

#include <algorithm>
#include <cstdint>

#include "pipeline/base/core/clock.h"

namespace framewire::protocol {

/// When to send a heartbeat, and when a silent peer counts as lost.
class Liveness {
 public:
  Liveness(Duration timeout, TimePoint now)
      : timeout_(timeout), interval_(timeout / kBeats), heard_(now), spoke_(now) {}

  /// The ends may have different timeouts; we must beat often enough for the peer's.
  void set_peer_timeout(std::uint32_t milliseconds) {
    constexpr Duration kShortest = std::chrono::milliseconds(10);
    if (milliseconds > 0)
      interval_ = std::max(kShortest, Duration(std::chrono::milliseconds(milliseconds)) / kBeats);
  }
  void heard(TimePoint now) { heard_ = now; }
  void spoke(TimePoint now) { spoke_ = now; }

  Duration timeout() const { return timeout_; }
  std::uint32_t timeout_ms() const {
    return static_cast<std::uint32_t>(std::chrono::ceil<std::chrono::milliseconds>(timeout_).count());
  }
  TimePoint lost_at() const { return heard_ + timeout_; }
  TimePoint heartbeat_at() const { return spoke_ + interval_; }

 private:
  static constexpr int kBeats = 5;

  Duration timeout_;
  Duration interval_;
  TimePoint heard_;
  TimePoint spoke_;
};

}  // namespace framewire::protocol
