#pragma once

#include <utility>

#include "framewire/device.h"
#include "pipeline/base/device/checksum.h"

namespace framewire::judge {

/// Finds plain RDMA writes to a ring in host memory, of which no completion tells.
class RingWatch {
 public:
  explicit RingWatch(const Ring& ring) : ring_(ring), sum_(sum()) {}

  /// Since the last look.
  bool changed() {
    const std::uint64_t before = std::exchange(sum_, sum());
    return sum_ != before;
  }

 private:
  std::uint64_t sum() const {
    std::uint64_t sum = 0;
    for (std::uint32_t slot = 0; slot < ring_.slots(); ++slot)
      sum +=
          checksum_of_part(ChecksumKind::xxh3, {ring_.slot(slot), ring_.frame_bytes()}, 0) * (2 * slot + 1);
    return sum;
  }

  const Ring& ring_;
  std::uint64_t sum_;
};

}  // namespace framewire::judge
