#pragma once

#include <optional>

#include "pipeline/base/core/range_set.h"
#include "stages/formats/hdf5/library.h"

namespace framewire::hdf5 {

/// Which of a source's values go where in a virtual dataset. A slice is one place along a first axis.
class VirtualMapping {
 public:
  /// The mapping `index` of a dataset with the properties `creation`, whose shape is `whole`.
  VirtualMapping(hid_t creation, std::size_t index, Shape whole);

  bool is_empty() const { return !selection_; }
  /// The slices that it may fill, or with numbered sources that the one for `block` may.
  Range slices(std::optional<std::uint64_t> block) const;
  /// Whether a source of that shape has all that is taken from it for `slices`.
  bool is_held_by(const Shape& source, Range slices) const;
  /// The first of `slices` that needs more than the first `held` slices of the source, or else their end.
  std::uint64_t first_lacking(const Shape& source, std::uint64_t held, Range slices) const;
  /// The corner at which it begins to take from a source of that shape, and how many values it takes.
  std::pair<Shape, std::uint64_t> taken_from(const Shape& source) const;

 private:
  std::uint64_t filled_before(std::uint64_t slice) const;

  Shape whole_;
  Id target_;
  Id selection_;
};

}  // namespace framewire::hdf5
