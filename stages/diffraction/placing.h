// A detector's place as instruments and users state it: by numbers of which any may be missing.
#pragma once

#include "stages/diffraction/geometry.h"

namespace framewire {

struct Placing {
  /// From the sample to the detector's plane.
  std::optional<double> distance_m{};
  /// Where the beam meets it, in pixels from the outer corner of pixel [0, 0].
  std::optional<double> beam_row{};
  std::optional<double> beam_column{};
  std::optional<double> pixel_height_m{};
  std::optional<double> pixel_width_m{};

  /// It has no beam centre if the beam runs along the plane.
  static Placing of(const Geometry& geometry);
  /// That of the attributes' geometry, or else what they know short of one.
  static Placing find(const TextMap& attributes, const FrameFormat& format);

  /// Replaces what the attributes say, and keeps the rest, with any tilt. Once all five are known they
  /// have a Geometry. A distance or a size that is not above 0 counts as not known. Throws an InputError
  /// if the beam misses the plane of their geometry, and some of the five are not given.
  void apply_to(TextMap& attributes, const FrameFormat& format) const;
  /// As Geometry::resample(), for what is known short of a geometry.
  void resample(TextMap& attributes, Range rows, Range columns, std::uint64_t factor) const;

  bool is_whole() const { return distance_m && beam_row && beam_column && pixel_height_m && pixel_width_m; }
  bool operator==(const Placing&) const = default;
};

}  // namespace framewire
