// pyFAI's calibration files, of versions 1 to 3.
#pragma once

#include <filesystem>

#include "stages/diffraction/detector_model.h"
#include "stages/diffraction/geometry.h"

namespace framewire::diffraction {

/// In metres and radians. Of each pair, the first is along the rows' axis.
struct Poni {
  /// Throws an InputError that names the file, also for what one flat grid of pixels cannot stand for.
  static Poni read(const std::filesystem::path& path);

  /// Throws an InputError unless its detector can give such frames.
  Geometry geometry(std::uint64_t rows, std::uint64_t columns) const;

  std::filesystem::path path;
  double distance = 0;
  /// The point nearest to the sample.
  std::array<double, 2> nearest{};
  std::array<double, 3> rotations{};
  std::optional<double> wavelength{};
  std::array<double, 2> pixel{};
  std::optional<std::array<std::uint64_t, 2>> shape{};
  /// Whether they are counted from the far end.
  std::array<bool, 2> reversed{};
  std::optional<DetectorModel> model{};
};

}  // namespace framewire::diffraction
