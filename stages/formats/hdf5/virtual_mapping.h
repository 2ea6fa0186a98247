#pragma once

#include <optional>

#include "pipeline/base/core/range_set.h"
#include "stages/formats/hdf5/library.h"

namespace framewire::hdf5 {

/// Places along an axis: from `start` on, `count` blocks of `length`, which begin `stride` apart.
struct SliceSelection {
  std::uint64_t start = 0;
  std::uint64_t stride = 1;
  std::uint64_t count = 1;
  std::uint64_t length = 1;

  std::uint64_t count_before(std::uint64_t slice) const;
  /// How many are selected before `slice`. Nothing unless it is selected itself.
  std::optional<std::uint64_t> place_of(std::uint64_t slice) const;
  /// The reverse of that.
  std::optional<std::uint64_t> at(std::uint64_t place) const;
};

/// A mapping that pairs whole slices, in their order.
struct WholeSlices {
  SliceSelection target;
  SliceSelection source;
  Shape slice;
  /// The source has no first axis of its own, as one image has none.
  bool is_one_slice = false;

  std::optional<std::uint64_t> source_of(std::uint64_t target_slice) const;
  /// Whether a source of that shape has such slices.
  bool fits(const Shape& shape) const;
};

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
  /// Nothing unless it is such a mapping, for a source of that shape. `block` is as for slices().
  std::optional<WholeSlices> whole_slices(const Shape& source, std::optional<std::uint64_t> block) const;

 private:
  std::uint64_t filled_before(std::uint64_t slice) const;

  Shape whole_;
  Id target_;
  Id selection_;
};

}  // namespace framewire::hdf5
