// CUDA code includes this.
#pragma once

#include "stages/imaging/scan.h"

namespace framewire::imaging {

/// So many counters fit in a block's shared memory.
inline constexpr std::uint32_t kMostHistogramBins = 8192;

/// Equal bins from `low` to `high`, with NumPy's edges: the last includes `high`. Counters `bins` and `bins +
/// 1` take what lies below and above, and `bins + 2` NaN.
struct Histogram {
  std::uint32_t bins = 1;
  double low = 0;
  double high = 1;
  double width = 1;
  double per_unit = 1;
  /// For integers from `first` to `last`: the bin is the high word of `(value - first) * slope + start`, or
  /// the last.
  bool has_shortcut = false;
  /// Whether no pixel can lie outside those, or need the last bin's exception.
  bool covers_all = false;
  int first = 0;
  int last = 0;
  std::uint32_t slope = 0;
  std::uint64_t start = 0;

  FRAMEWIRE_ANY_DEVICE std::uint32_t counters() const { return bins + 3; }

  FRAMEWIRE_ANY_DEVICE std::uint32_t counter_of(double value) const {
    if (value < low) return bins;
    if (!(value <= high)) return value > high ? bins + 1 : bins + 2;
    auto bin = static_cast<std::uint32_t>((value - low) * per_unit);
    bin = bin < bins ? bin : bins - 1;
    // That may have been rounded across an edge.
    const auto place = static_cast<double>(bin);
    if (value < scale_and_shift(place, width, low)) return bin - 1;
    return bin + 1 < bins && value >= scale_and_shift(place + 1, width, low) ? bin + 1 : bin;
  }

  FRAMEWIRE_ANY_DEVICE std::uint32_t bin_by_shortcut(int value) const {
    return static_cast<std::uint32_t>(
        (std::uint64_t{static_cast<std::uint32_t>(value - first)} * slope + start) >> 32);
  }

  FRAMEWIRE_ANY_DEVICE std::uint32_t counter_by_shortcut(int value) const {
    const std::uint32_t bin = bin_by_shortcut(value);
    const std::uint32_t inside = bin < bins ? bin : bins - 1;
    const std::uint32_t not_below = value > last ? bins + 1 : inside;
    return value < first ? bins : not_below;
  }
};

template <class Pixel>
struct HistogramReducer {
  Histogram histogram;
  std::uint32_t* counters = nullptr;

  FRAMEWIRE_ANY_DEVICE void count(std::uint32_t counter) const {
#ifdef __CUDA_ARCH__
    atomicAdd(counters + counter, 1);
#else
    ++counters[counter];
#endif
  }

  FRAMEWIRE_ANY_DEVICE void add(Pixel pixel, int /*row*/, int /*column*/) const {
    count(histogram.counter_of(static_cast<double>(pixel)));
  }

  FRAMEWIRE_ANY_DEVICE void add(const ScanPacket<Pixel>& packet, int row, int column) const {
    if (sizeof(Pixel) <= 2 && histogram.covers_all) {
      FRAMEWIRE_UNROLL
      for (const Pixel pixel : packet.at) count(histogram.bin_by_shortcut(static_cast<int>(pixel)));
    } else if (sizeof(Pixel) <= 2 && histogram.has_shortcut) {
      FRAMEWIRE_UNROLL
      for (const Pixel pixel : packet.at) count(histogram.counter_by_shortcut(static_cast<int>(pixel)));
    } else {
      FRAMEWIRE_UNROLL
      for (const Pixel pixel : packet.at) add(pixel, row, column);
    }
  }
};

/// Leaves the counters as the launch's result. Its scratch holds one word more, and is left as zeros.
template <class Pixel>
void count_on_gpu(const Histogram& histogram, const Scan& scan, unsigned multiprocessors,
                  const Launch& launch);

}  // namespace framewire::imaging
