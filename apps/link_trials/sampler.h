#pragma once

#include <optional>
#include <vector>

#include "apps/link_trials/trial.h"
#include "pipeline/engine/ledger/latency_histogram.h"

namespace framewire::trials {

/// Turns completions into Samples. The first fifth of the run, and its first completion, are warm-up.
class Sampler {
 public:
  explicit Sampler(double seconds);

  void add(TimePoint now, double frames = 1, std::optional<Duration> latency = std::nullopt);
  /// Whether the run's time has passed and at least one window is complete.
  bool has_enough(TimePoint now) const { return !rates_.empty() && now - *first_ >= length_; }
  Samples samples() const;

 private:
  struct Mark {
    TimePoint time;
    double cpu_s = 0;
  };

  Duration length_;
  std::optional<TimePoint> first_;
  std::optional<Mark> warm_;
  Mark window_start_;
  double window_frames_ = 0;
  std::vector<double> rates_;
  LatencyHistogram latency_;
};

/// The value below which `fraction` of the values lie, interpolated; 0 if there are none.
double quantile(std::vector<double> values, double fraction);

}  // namespace framewire::trials
