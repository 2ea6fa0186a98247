#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "pipeline/base/core/clock.h"

namespace framewire {

/// How long a sender has been without a receiver that takes its frames.
class OutageTimer {
 public:
  explicit OutageTimer(Duration timeout) : timeout_(timeout) {}

  void on_delivery() { delivered_ = true; }
  /// Returns whether the connection had been of any use.
  bool on_loss(TimePoint now) {
    lost_at_ = now;
    return std::exchange(delivered_, false);
  }
  /// A connection that is lost again before it has carried anything does not set the clock back, or a link
  /// that always fails would be tried for ever. One that stalls is lost within two timeouts.
  void on_served(TimePoint now) {
    if (delivered_ || now - lost_at_ > 3 * timeout_) since_.reset();
  }

  /// Call while there is no connection.
  TimePoint since(TimePoint now) { return since_.emplace(since_.value_or(now)); }
  /// Call once asked to stop: a receiver gets one more timeout in which to take what is left.
  TimePoint last_chance(TimePoint now) {
    return std::max(stopped_at_.emplace(stopped_at_.value_or(now)), lost_at_) + timeout_;
  }

 private:
  Duration timeout_;
  std::optional<TimePoint> since_;
  std::optional<TimePoint> stopped_at_;
  TimePoint lost_at_;
  bool delivered_ = false;
};

}  // namespace framewire
