#pragma once

#include "stages/sources/diffraction_scene.h"

namespace framewire::simulator {

/// What is in a simulated detector's beam: a powder in every image, and a crystal in some.
struct Sample {
  double mean = 3;
  std::uint32_t spots = 100;
  std::uint32_t hit_every = 10;
  std::uint64_t seed = 0;

  /// So many images are drawn beforehand, and take turns.
  std::uint32_t distinct() const { return 3 * hit_every; }

  /// At the scene's usual place and wavelength.
  DiffractionScene scene(std::uint64_t rows, std::uint64_t columns, PixelMask mask = {}) const {
    return DiffractionScene({.geometry = DiffractionScene::usual_geometry(rows, columns),
                             .mean = mean,
                             .rings = true,
                             .spots = spots,
                             .hit_every = hit_every,
                             .seed = seed,
                             .mask = std::move(mask)});
  }
};

}  // namespace framewire::simulator
