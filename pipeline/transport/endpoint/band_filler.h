#pragma once

#include "framewire/device.h"
#include "framewire/dtype.h"
#include "pipeline/base/core/range_set.h"

namespace framewire {

/// Puts one value in the rows of a frame that no sender has written.
class BandFiller {
 public:
  /// A `value` that the type cannot hold becomes the nearest that it can, and NaN becomes 0.
  BandFiller(const Ring& ring, DType dtype, double value, Device& device);

  /// Returns when the bytes are in place.
  void fill(std::uint32_t slot, Range bytes);

 private:
  const Ring& ring_;
  Buffer pattern_;
  /// Null if the ring is in host memory.
  std::unique_ptr<Stream> stream_;
};

}  // namespace framewire
