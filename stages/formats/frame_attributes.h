// What stays true of frames when files are joined, and when frames are given another shape.
#pragma once

#include "stages/formats/array_io.h"
#include "stages/formats/axis_order.h"

namespace framewire {

/// Keeps of a whole's attributes what is true of each further part too. Pixels that are invalid in any part
/// are so in all.
class AttributeJoiner {
 public:
  void add(ArrayFacts& whole, const std::string& first_name, const ArrayFacts& part, const std::string& name);

 private:
  /// Most parts have the mask of the one before, which is then in the whole's already.
  std::string last_mask_;
  /// The first that any part gave.
  std::optional<double> sample_rate_;
};

/// For frames that were recorded as `recorded`, and are read as `stored` and then in the order of `axes`.
void reshape_attributes(ArrayFacts& array, const Shape& recorded, const Shape& stored, const Axes& axes);
void reorder_mask(ArrayFacts& array, const AxisOrder& order);

}  // namespace framewire
