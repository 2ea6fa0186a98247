#pragma once

#include <numeric>

#include "stages/compute/transforms.h"
#include "stages/imaging/pixel_math.h"

namespace framewire::imaging {

/// The bad pixels that `correct` or `jungfrau` has met, counted where it runs and fetched once.
class BadPixelCount {
 public:
  /// `gain` and `dark` have NaN at those that are bad in every frame.
  BadPixelCount(const std::vector<float>& dark, const std::vector<float>& gain, Device& device)
      : device_(device), counters_(allocate_on(device, kBytes)) {
    for (std::size_t i = 0; i < std::max(dark.size(), gain.size()); ++i)
      in_maps_ += (!dark.empty() && std::isnan(dark[i])) || (!gain.empty() && std::isnan(gain[i])) ? 1 : 0;
  }

  BadPixelCounters counters() const { return {counters_.as<BadPixelCounters::Count>()}; }

  void describe(StepReport& report) const {
    std::vector<BadPixelCounters::Count> counts(BadPixelCounters::kCounters);
    device_.copy_now(counts.data(), counters_.data(), kBytes);
    report.summary = {{"bad_pixels", std::accumulate(counts.begin(), counts.end(), 0.0)},
                      {"bad_in_maps", in_maps_}};
  }

 private:
  static constexpr std::size_t kBytes = BadPixelCounters::kCounters * sizeof(BadPixelCounters::Count);

  Device& device_;
  Buffer counters_;
  double in_maps_ = 0;
};

}  // namespace framewire::imaging
