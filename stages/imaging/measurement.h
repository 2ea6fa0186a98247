#pragma once

#include <span>

#include "framewire/transform.h"
#include "stages/imaging/histogram.h"
#include "stages/imaging/reductions.h"

namespace framewire::imaging {

/// All that a `stats` step asks to know of a frame, and where that lies in its result.
struct Measurement {
  struct NamedRegion {
    std::string name;
    Options keys;
  };

  std::vector<NamedRegion> regions;
  bool centroid = false;
  std::optional<Histogram> histogram;

  static std::vector<Key> keys();
  static Measurement from(const Options& options);

  /// Whether it is the whole frame's Moments alone, which can be taken in the pass that makes the frame.
  bool is_plain() const { return regions.empty() && !centroid && !histogram; }

  Binding bind(const FrameFormat& input) const;
  std::unique_ptr<Transform> make(const StepConfig& step, Device& device) const;

  /// The whole frame's, and then each region's.
  std::span<const RegionSums> sums_in(const std::byte* result) const {
    return {reinterpret_cast<const RegionSums*>(result), regions.size() + 1};
  }
  const std::uint32_t* counters_in(const std::byte* result) const {
    return reinterpret_cast<const std::uint32_t*>(result + sums_bytes());
  }
  std::size_t sums_bytes() const { return (regions.size() + 1) * sizeof(RegionSums); }
};

}  // namespace framewire::imaging
