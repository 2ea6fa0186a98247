#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pipeline/base/core/range_set.h"

namespace framewire {

/// Which frames are at which frequency.
class Tunings {
 public:
  struct Tuning {
    /// Their positions, as the key `frames` counts them.
    Range frames;
    std::optional<double> hertz;
  };

  /// For the frames after those so far, up to `end`.
  void add(std::uint64_t end, std::optional<double> hertz);
  /// No two in a row have the same frequency.
  std::vector<Tuning> among(Range frames) const;

 private:
  std::vector<Tuning> tunings_;
};

/// Each with the value of `frames` that selects it. Of a long sweep, only the first ones.
std::string to_string(const std::vector<Tunings::Tuning>& tunings);

}  // namespace framewire
