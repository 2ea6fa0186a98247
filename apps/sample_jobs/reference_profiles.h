// Azimuthal integration by pyFAI's formulas, written plainly, to check `integrate` by.
#pragma once

#include <vector>

#include "stages/sources/diffraction_scene.h"

namespace framewire {

/// The length of the scattering vector at that place, in 1/nm.
double reference_q(const DiffractionScene::Settings& scene, double row, double column);

struct ReferenceBins {
  /// They are equal, and begin at 0.
  std::size_t count = 0;
  double highest_q = 0;
  bool splits_pixels = false;
  bool solid_angle = false;
};

/// One for each image, without the scene's masked pixels. An empty bin is 0.
std::vector<std::vector<double>> reference_profiles(const DiffractionScene::Settings& scene,
                                                    const std::vector<std::vector<std::uint16_t>>& images,
                                                    const ReferenceBins& bins);

}  // namespace framewire
