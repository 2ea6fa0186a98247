#pragma once

#include <optional>

#include "pipeline/base/core/clock.h"

namespace framewire {

/// Notices a program that waits for a slot while it holds them all. Another of its threads may be about to
/// give one back, so that is no error, and no news at first.
class StallWatch {
 public:
  static constexpr std::chrono::milliseconds kDelay{500};

  /// Call while waiting. Returns true once for each stall.
  bool begins(bool holds_all) {
    if (!holds_all) *this = {};
    if (!holds_all || stalled_) return false;
    if (!since_) since_ = Clock::now();
    stalled_ = Clock::now() - *since_ >= kDelay;
    return stalled_;
  }
  bool stalled() const { return stalled_; }

 private:
  std::optional<TimePoint> since_;
  bool stalled_ = false;
};

}  // namespace framewire
