// Where a detector's pixels are, as a stream's attributes say. docs/protocol.md gives their text.
#pragma once

#include <array>
#include <optional>

#include "framewire/attributes.h"
#include "framewire/format.h"

namespace framewire {

/// In metres and NeXus's frame: the sample is at 0, z follows the beam, and y is up.
using LabVector = std::array<double, 3>;

/// From three numbers with spaces between them. NaN unless the attribute has those.
LabVector vector_in(const TextMap& attributes, const char* name);

/// A flat detector with equal pixels. Each plane of a frame is a view of all of it.
struct Geometry {
  std::uint64_t rows = 0;
  std::uint64_t columns = 0;
  /// The outer corner of pixel [0, 0].
  LabVector corner{};
  /// From one row to the next, and from one column to the next.
  LabVector row_step{};
  LabVector column_step{};

  /// Of a detector that faces the beam, with row 0 at the top and column 0 on the left as the sample sees
  /// it.
  struct Upright {
    double distance_m = 0;
    /// Where the beam meets it, in pixels from the outer corner of pixel [0, 0].
    double beam_row = 0;
    double beam_column = 0;
    double pixel_height_m = 0;
    double pixel_width_m = 0;
  };
  static Geometry upright(std::uint64_t rows, std::uint64_t columns, const Upright& place);

  /// Pixel [0, 0] has its centre at 0, 0.
  LabVector at(double row, double column) const;
  /// From the sample to the detector's plane.
  double distance() const;
  /// Whether its numbers are finite, its pixels have an area, and its plane misses the sample.
  bool is_possible() const;

  /// Nothing unless the attributes have a possible one, for frames with just those rows and columns.
  static std::optional<Geometry> find(const TextMap& attributes, const FrameFormat& format);
  void store(TextMap& attributes) const;
  static void erase(TextMap& attributes);
  /// For a step that keeps those `rows` and `columns` of `input`, and joins squares of `factor` a side.
  static void resample(TextMap& attributes, const FrameFormat& input, Range rows, Range columns,
                       std::uint64_t factor);

  bool operator==(const Geometry&) const = default;
};

}  // namespace framewire
