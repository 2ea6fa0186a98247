// The chains of `depends_on` by which NeXus places things.
#pragma once

#include "stages/diffraction/geometry.h"
#include "stages/formats/nexus/quantities.h"

namespace framewire::nexus {

struct Transformation {
  /// Absolute.
  std::string name;
  bool is_rotation = false;
  /// In degrees or metres: one, or one for each frame.
  std::vector<double> values;
  /// A rotation's is of length 1.
  LabVector vector{};
  LabVector offset_m{};
};

/// Each is carried by the next.
using Chain = std::vector<Transformation>;

/// From the axis that `link` names, as a `depends_on` in `group` does, down to the floor. Throws an
/// InputError if any cannot be understood.
Chain read_chain(hid_t file, std::string group, std::string link);
/// From that group's field `depends_on`. Empty if it has none.
Chain chain_of_group(hid_t file, const std::string& group);

/// Where a point, or a direction, is in the laboratory. Throws an InputError if an axis moves.
LabVector carry_point(std::span<const Transformation> chain, LabVector point);
LabVector carry_direction(std::span<const Transformation> chain, LabVector direction);

double length_of(const LabVector& vector);
LabVector times(LabVector vector, double factor);
LabVector plus(LabVector one, const LabVector& other);

}  // namespace framewire::nexus
