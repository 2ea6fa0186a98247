#pragma once

#include <cstdint>
#include <vector>

#include "pipeline/base/core/clock.h"

namespace framewire {

/// Percentiles to within 1%, in constant memory.
class LatencyHistogram {
 public:
  LatencyHistogram();

  void add(Duration latency);
  /// The latency that `fraction` of the samples do not exceed, or 0 with no samples.
  double percentile_us(double fraction) const;
  double max_us() const { return static_cast<double>(max_ns_) / 1e3; }

 private:
  std::vector<std::uint64_t> buckets_;
  std::uint64_t count_ = 0;
  std::uint64_t max_ns_ = 0;
};

}  // namespace framewire
