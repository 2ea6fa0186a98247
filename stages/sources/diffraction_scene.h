#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "framewire/invalid_pixels.h"
#include "stages/diffraction/geometry.h"

namespace framewire {

/// X-ray frames whose truth is known: a flat Poisson background, the powder rings of CeO2, and Bragg spots.
class DiffractionScene {
 public:
  struct Settings {
    /// It has the frames' shape.
    Geometry geometry;
    double wavelength_angstrom = 1;
    /// Of the background, in photons.
    double mean = 3;
    bool rings = false;
    /// Image 0 has so many, and so has every `hit_every`th after it. The others have none.
    std::uint32_t spots = 0;
    std::uint32_t hit_every = 1;
    std::uint64_t seed = 0;
    /// If there is one, its pixels hold the type's largest value, and counts stop below that. Spots avoid
    /// them.
    PixelMask mask{};
  };

  /// The photons that are added to 3 x 3 pixels. DIALS's dispersion threshold finds at least three of those.
  struct Spot {
    /// Their centroid, where pixel [0, 0] has its centre at 0, 0. No two are within 7 pixels.
    double row = 0;
    double column = 0;
    /// Of the middle pixel.
    std::size_t index = 0;
    std::array<std::uint32_t, 9> photons{};
  };

  /// Pixels of 75 µm with the beam near the middle, and near enough to have five whole rings at 1 Å.
  static Geometry::Upright usual_place(std::uint64_t rows, std::uint64_t columns);
  static Geometry usual_geometry(std::uint64_t rows, std::uint64_t columns) {
    return Geometry::upright(rows, columns, usual_place(rows, columns));
  }

  /// Throws an InputError if the frame has no room for the spots.
  explicit DiffractionScene(Settings settings);

  const Settings& settings() const { return settings_; }

  /// Counts stop at the largest value of `dtype`, which is real.
  void draw(std::uint64_t image, DType dtype, std::byte* frame) const;

  bool is_hit(std::uint64_t image) const { return settings_.spots > 0 && image % settings_.hit_every == 0; }
  std::vector<Spot> spots_in(std::uint64_t image) const;

 private:
  template <class T>
  void draw_as(std::uint64_t image, T* frame) const;
  /// From 0 to 1, at a scattering vector in 1/nm.
  double ring_height_at(double q) const;
  std::vector<std::uint8_t> ring_levels() const;

  Settings settings_;
  /// What the strongest ring adds to the mean, and each ring's standard deviation in 1/nm.
  double ring_peak_ = 0;
  double ring_width_ = 0;
  /// The first pixel of each square that may hold a spot.
  std::vector<std::size_t> cells_;
};

}  // namespace framewire
