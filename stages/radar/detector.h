// Cell-averaging CFAR on planes of power. CUDA code includes this.
//
// Training cells are only ever added. A sliding sum, or a large box less a small one, would leave the
// rounding error of a strong target in the noise around it.
#pragma once

#include <cstring>

#include "pipeline/step/launch.h"

namespace framewire::radar {

/// A GPU's tile is four times this wide.
inline constexpr std::uint32_t kFarthestTrainingColumn = 256;

struct Detection {
  std::uint32_t cell;
  float power;
  /// The sum of its training cells.
  float training;

  /// Higher for the stronger, and then for the earlier.
  FRAMEWIRE_ANY_DEVICE std::uint64_t rank() const {
    std::uint32_t bits = 0;
    memcpy(&bits, &power, sizeof bits);
    return std::uint64_t{bits} << 32 | ~cell;
  }
};

/// In the scratch, a count and then all that were found. In the result, that count and then the strongest.
struct DetectionList {
  std::uint32_t found;

  FRAMEWIRE_ANY_DEVICE Detection* items() { return reinterpret_cast<Detection*>(this + 1); }
  const Detection* items() const { return reinterpret_cast<const Detection*>(this + 1); }
  static std::size_t bytes_for(std::size_t items) {
    return sizeof(DetectionList) + items * sizeof(Detection);
  }
};

struct Detector {
  /// On each side of the cell under test.
  struct Reach {
    int guard = 0;
    int train = 0;

    FRAMEWIRE_ANY_DEVICE int both() const { return guard + train; }
  };

  int planes = 1;
  int rows = 1;
  int columns = 1;
  Reach down;
  Reach across;
  bool peaks = true;
  std::uint32_t max_detections = 1;
  /// By column: a cell is detected if it is above the sum of its training cells times this.
  const float* factors = nullptr;

  FRAMEWIRE_ANY_DEVICE int wrapped(int row) const { return (row % rows + rows) % rows; }

  /// Of equal neighbours, the first is the peak.
  FRAMEWIRE_ANY_DEVICE bool is_peak(const float* plane, int row, int column) const {
    const int own = row * columns + column;
    for (int i = 0; i < 9; ++i) {
      const int other_column = column + i % 3 - 1;
      if (other_column < 0 || other_column >= columns) continue;
      const int other = wrapped(row + i / 3 - 1) * columns + other_column;
      if (plane[other] > plane[own] || (plane[other] == plane[own] && other < own)) return false;
    }
    return true;
  }
};

/// The launch's input is the power, and its scratch a DetectionList that is left empty.
void detect_on_cpu(const Detector& detector, const Launch& launch);
void detect_on_gpu(const Detector& detector, const Launch& launch);

}  // namespace framewire::radar
