#pragma once

#include <vector>

#include "framewire/transform.h"
#include "stages/imaging/image_pass.h"

namespace framewire::imaging {

/// An ImagePass as its steps build it up.
struct PassDraft {
  ImagePass pass;
  /// The frame after the steps so far.
  FrameFormat format;
  /// The input's, with what the steps add to its invalid pixels.
  TextMap attributes;
  std::size_t map_bytes = 0;
  /// Whether to load the maps, or only to check them.
  bool loads_maps = false;
  /// Empty where there is no map.
  std::vector<float> dark{};
  std::vector<float> gain{};
  std::vector<DarkAndGain> switched{};
  /// Whether it has those, once the maps are loaded.
  bool switches_gain = false;

  /// Only maps that serve every frame make company worth having.
  unsigned frames_together() const {
    if (map_bytes == 0 || switches_gain || pass.columns % 4 != 0) return 1;
    return imaging::frames_together(size_of(pass.input), pass.factor);
  }
};

/// A step that is one part of an ImagePass. Several run as one when each comes later in the pass than the
/// last.
class ImagingStep : public TransformType {
 public:
  enum class Position : std::uint8_t { correct, bin, measure };

  virtual Position position() const = 0;
  /// Else it runs alone, in a way of its own.
  virtual bool fuses(const StepConfig& /*config*/) const { return true; }
  virtual void extend(PassDraft& draft, const StepConfig& config) const = 0;

  Binding bind(const StepGroup& steps, const FrameFormat& input) const override;
  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat& input,
                                  Device& device) const override;

 protected:
  static PassDraft draft_for(const StepGroup& steps, const FrameFormat& input, bool loads_maps);
};

}  // namespace framewire::imaging
