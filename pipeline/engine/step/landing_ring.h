#pragma once

#include "framewire/step.h"

namespace framewire {

/// A second base for a SourceType whose frames land in a ring of its own, and are copied to the engine's.
/// That ring is beside the engine's, or pinned when the source stages.
class HasLandingRing {
 public:
  struct Size {
    std::uint32_t slots = 0;
    std::size_t stride = 0;
  };

  virtual ~HasLandingRing() = default;
  /// Where the engine's ring has so many `slots`.
  virtual Size landing_ring(const StepConfig& config, std::uint32_t slots) const = 0;
};

}  // namespace framewire
