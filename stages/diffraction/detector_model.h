// The flat detectors with equal pixels that a PONI file can name.
#pragma once

#include <string_view>

#include "framewire/invalid_pixels.h"

namespace framewire::diffraction {

/// How modules lie along one side of a detector, in pixels.
struct ModulePitch {
  /// 0 for a detector of one piece.
  std::uint32_t module = 0;
  std::uint32_t gap = 0;
  /// Dead lines in a module's middle, where two sensors meet.
  std::uint32_t seam = 0;
};

struct DetectorFamily {
  ModulePitch down{};
  ModulePitch across{};
  /// Its corners see nothing.
  bool is_round = false;

  /// One of one piece may be read out binned.
  bool has_modules() const { return down.module != 0; }
  /// Empty if it has none.
  PixelMask gaps(std::uint64_t rows, std::uint64_t columns) const;
};

struct DetectorModel {
  std::string_view name;
  std::uint32_t rows = 0;
  std::uint32_t columns = 0;
  double pixel_um = 0;
  DetectorFamily family{};
};

/// By pyFAI's name, in any case and with or without spaces. Null if it is unknown.
const DetectorModel* find_detector_model(std::string_view name);

}  // namespace framewire::diffraction
