// Which bins of a profile each pixel falls into, by pyFAI's rules.
#pragma once

#include "stages/diffraction/diffraction_step.h"

namespace framewire::diffraction {

enum class RadialUnit : std::uint8_t { q_per_nm, q_per_angstrom, two_theta_deg };

struct Polar {
  double radial = 0;
  /// In radians.
  double chi = 0;
};

/// A pixel's centre, and how far it reaches to either side. That is 0 unless pixels are split.
struct PixelBox {
  Polar centre;
  Polar reach{};
};

/// The bins along one axis that share a pixel.
struct BinShares {
  Range bins{};
  float first = 1;
  float middle = 1;
  float last = 1;

  float of(std::uint64_t bin) const {
    if (bin == bins.first) return first;
    return bin + 1 == bins.end() ? last : middle;
  }
};

struct BinAxis {
  std::uint32_t bins = 1;
  double low = 0;
  double width = 1;

  void cover(Interval range);
  BinShares shares(double centre, double reach) const;
};

class Binning {
 public:
  /// By the keys of `integrate`. Axes without a given range span the pixels that `mask` leaves.
  Binning(const StepConfig& config, const FrameFormat& input, const PixelMask& mask);

  const Geometry& geometry() const { return geometry_; }
  bool splits() const { return splits_; }
  std::uint32_t cells() const { return sectors_.bins * rings_.bins; }
  std::uint32_t cell_of(std::uint64_t sector, std::uint64_t ring) const {
    return sector * rings_.bins + ring;
  }
  Axis radial_axis() const;
  std::optional<Axis> sector_axis() const;

  Polar polar_at(double row, double column) const;
  /// Of a pixel that is split.
  static PixelBox box_around(const Polar& centre, const std::array<Polar, 4>& corners);
  PixelBox box_of(std::uint64_t row, std::uint64_t column) const;
  BinShares rings_of(const PixelBox& box) const { return rings_.shares(box.centre.radial, box.reach.radial); }
  BinShares sectors_of(const PixelBox& box) const {
    return has_sectors_ ? sectors_.shares(box.centre.chi, box.reach.chi) : BinShares{{0, 1}};
  }
  /// What its signal is to be divided by: solid angle times polarisation.
  double norm_of(std::uint64_t row, std::uint64_t column) const;

 private:
  struct Bounds;
  Bounds bounds_of(const PixelMask& mask) const;
  Bounds bounds_in_row(const PixelMask& mask, std::uint64_t row) const;

  Geometry geometry_;
  double distance_ = 0;
  RadialUnit unit_;
  /// q is this times sin θ.
  double q_factor_ = 0;
  bool splits_;
  bool has_sectors_;
  bool corrects_solid_angle_;
  std::optional<double> polarization_;
  BinAxis rings_;
  BinAxis sectors_;
};

}  // namespace framewire::diffraction
