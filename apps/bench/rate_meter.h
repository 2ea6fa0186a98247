#pragma once

#include <vector>

#include "pipeline/base/core/clock.h"

namespace framewire::bench {

/// The rate of a run whose length is not known beforehand. It has no windows, since several writers finish
/// their frames in bursts that are as long.
class RateMeter {
 public:
  /// The run is meant to last about so long.
  explicit RateMeter(double seconds) : spacing_(from_seconds(seconds / 1000)) {}

  /// Something that was begun at `begun` is done.
  void add(TimePoint begun, TimePoint done);
  std::uint64_t count() const { return count_; }
  TimePoint start() const { return start_; }

  /// A second, after the first fifth of the time. 0 if nothing was done.
  double steady_rate() const;
  /// A second, from `start` to `end`.
  double rate_over(TimePoint start, TimePoint end) const;

 private:
  struct Mark {
    TimePoint time;
    std::uint64_t count = 0;
  };

  Duration spacing_;
  std::vector<Mark> marks_;
  std::uint64_t count_ = 0;
  TimePoint start_;
  TimePoint last_;
};

}  // namespace framewire::bench
