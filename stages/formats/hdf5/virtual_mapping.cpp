#include "stages/formats/hdf5/virtual_mapping.h"

#include <algorithm>
#include <array>

namespace framewire::hdf5 {
namespace {

using Coordinates = std::array<hsize_t, H5S_MAX_RANK>;

/// The last place along each axis, or H5S_UNLIMITED.
Coordinates selection_end(hid_t space, Coordinates& start) {
  Coordinates end{};
  if (H5Sget_select_bounds(space, start.data(), end.data()) < 0) end.fill(H5S_UNLIMITED);
  return end;
}

/// Whether a selection stays within `shape` along `first_axis` and those after it.
bool stays_within(hid_t selection, const Shape& shape, std::size_t first_axis) {
  Coordinates start{};
  const Coordinates end = selection_end(selection, start);
  for (std::size_t axis = first_axis; axis < shape.size(); ++axis) {
    if (end.at(axis) != H5S_UNLIMITED && end.at(axis) >= shape[axis]) return false;
  }
  return true;
}

/// What is selected along each axis of an array of `shape`. Empty unless the selection is regular.
std::vector<SliceSelection> selected_along_axes(hid_t selection, const Shape& shape) {
  std::vector<SliceSelection> axes;
  if (H5Sget_select_type(selection) == H5S_SEL_ALL) {
    for (const std::uint64_t length : shape) axes.push_back({.length = length});
    return axes;
  }
  Coordinates start{};
  Coordinates stride{};
  Coordinates count{};
  Coordinates length{};
  if (std::cmp_not_equal(H5Sget_simple_extent_ndims(selection), shape.size()) ||
      H5Sis_regular_hyperslab(selection) <= 0 ||
      H5Sget_regular_hyperslab(selection, start.data(), stride.data(), count.data(), length.data()) < 0)
    return axes;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    axes.push_back({start.at(axis), stride.at(axis), count.at(axis), length.at(axis)});
  return axes;
}

/// How many of the selected values lie in the first `slices` of an array of `shape`.
std::uint64_t selected_before(hid_t selection, Shape shape, std::uint64_t slices) {
  if (shape.empty()) return 0;
  shape[0] = slices;
  if (element_count(shape) == 0 || H5Sget_select_type(selection) == H5S_SEL_ALL) return element_count(shape);
  if (std::cmp_not_equal(H5Sget_simple_extent_ndims(selection), shape.size())) return 0;
  // The library would list every block.
  if (const std::vector<SliceSelection> axes = selected_along_axes(selection, shape); !axes.empty()) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      shape[axis] = axes[axis].count_before(shape[axis]);
    return element_count(shape);
  }
  const Id part = owned(H5Scopy(selection));
  const Coordinates origin{};
  const std::vector<hsize_t> ones(shape.size(), 1);
  const std::vector<hsize_t> box(shape.begin(), shape.end());
  checked(H5Sselect_hyperslab(part.get(), H5S_SELECT_AND, origin.data(), nullptr, ones.data(), box.data()));
  return static_cast<std::uint64_t>(checked(H5Sget_select_npoints(part.get())));
}

/// Whether they select all of an array of `shape`.
bool select_all(std::span<const SliceSelection> axes, const Shape& shape) {
  return std::ranges::equal(axes, shape, [](const SliceSelection& axis, std::uint64_t length) {
    return axis.start == 0 && element_count({axis.count, axis.length}) == length &&
           (axis.count == 1 || axis.stride == axis.length);
  });
}

}  // namespace

std::uint64_t SliceSelection::count_before(std::uint64_t slice) const {
  const std::uint64_t span = slice - std::min(start, slice);
  const std::uint64_t blocks = count == 1 || stride == 0 ? 0 : std::min(count, span / stride);
  return blocks * length + (blocks < count ? std::min(length, span - blocks * stride) : 0);
}

std::optional<std::uint64_t> SliceSelection::place_of(std::uint64_t slice) const {
  if (slice < start || stride == 0) return std::nullopt;
  const std::uint64_t block = count == 1 ? 0 : (slice - start) / stride;
  const std::uint64_t within = slice - start - block * stride;
  if (block >= count || within >= length) return std::nullopt;
  return block * length + within;
}

std::optional<std::uint64_t> SliceSelection::at(std::uint64_t place) const {
  if (length == 0 || place / length >= count) return std::nullopt;
  return start + place / length * stride + place % length;
}

std::optional<std::uint64_t> WholeSlices::source_of(std::uint64_t target_slice) const {
  const std::optional<std::uint64_t> place = target.place_of(target_slice);
  return place ? source.at(*place) : std::nullopt;
}

bool WholeSlices::fits(const Shape& shape) const {
  return !shape.empty() &&
         std::equal(shape.begin() + (is_one_slice ? 0 : 1), shape.end(), slice.begin(), slice.end());
}

VirtualMapping::VirtualMapping(hid_t creation, std::size_t index, Shape whole)
    : whole_(std::move(whole)), target_(owned(H5Pget_virtual_vspace(creation, index))) {
  if (H5Sget_select_type(target_.get()) != H5S_SEL_NONE)
    selection_ = owned(H5Pget_virtual_srcspace(creation, index));
}

Range VirtualMapping::slices(std::optional<std::uint64_t> block) const {
  Coordinates start{};
  const hsize_t last = selection_end(target_.get(), start)[0];
  if (last != H5S_UNLIMITED) return {start[0], last + 1 - start[0]};
  Coordinates stride{};
  Coordinates length{};
  if (!block ||
      H5Sget_regular_hyperslab(target_.get(), start.data(), stride.data(), nullptr, length.data()) < 0)
    return {0, UINT64_MAX};
  return {start[0] + *block * stride[0], length[0]};
}

bool VirtualMapping::is_held_by(const Shape& source, Range slices) const {
  if (H5Sget_select_type(selection_.get()) != H5S_SEL_ALL) return stays_within(selection_.get(), source, 0);
  Coordinates start{};
  if (selection_end(target_.get(), start)[0] != H5S_UNLIMITED)
    return std::cmp_equal(element_count(source), H5Sget_select_npoints(target_.get()));
  return slices.count == UINT64_MAX ||
         element_count(source) >= filled_before(slices.end()) - filled_before(slices.first);
}

std::uint64_t VirtualMapping::first_lacking(const Shape& source, std::uint64_t held, Range slices) const {
  if (source.empty() || whole_.empty()) return slices.first;
  const std::uint64_t earlier = filled_before(slices.first);
  // Values are paired in their order, so a source that is wrong across its slices has none in its place.
  const bool is_only_short =
      H5Sget_select_type(selection_.get()) == H5S_SEL_ALL
          ? selected_before(selection_.get(), source, 1) == filled_before(slices.first + 1) - earlier &&
                selected_before(selection_.get(), source, source[0]) <= filled_before(slices.end()) - earlier
          : stays_within(selection_.get(), source, 1);
  if (!is_only_short) return slices.first;
  const std::uint64_t values = selected_before(selection_.get(), source, std::min(held, source[0]));
  std::uint64_t good = slices.first;
  for (std::uint64_t most = std::min(slices.end(), whole_[0]); good < most;) {
    const std::uint64_t middle = most - (most - good) / 2;
    if (filled_before(middle) - earlier <= values) {
      good = middle;
    } else {
      most = middle - 1;
    }
  }
  return good < std::min(slices.end(), whole_[0]) ? good : slices.end();
}

std::pair<Shape, std::uint64_t> VirtualMapping::taken_from(const Shape& source) const {
  if (source.empty()) return {{}, 1};
  Coordinates start{};
  selection_end(selection_.get(), start);
  return {Shape(start.begin(), start.begin() + std::ssize(source)),
          selected_before(selection_.get(), source, source[0])};
}

std::optional<WholeSlices> VirtualMapping::whole_slices(const Shape& source,
                                                        std::optional<std::uint64_t> block) const {
  const std::vector<SliceSelection> to = selected_along_axes(target_.get(), whole_);
  const std::vector<SliceSelection> from = selected_along_axes(selection_.get(), source);
  if (to.empty() || from.empty()) return std::nullopt;
  WholeSlices pairs{.target = to.front(),
                    .slice = Shape(whole_.begin() + 1, whole_.end()),
                    .is_one_slice = source.size() < whole_.size()};
  if (!pairs.fits(source) || !select_all(std::span(to).subspan(1), pairs.slice) ||
      !select_all(std::span(from).last(pairs.slice.size()), pairs.slice))
    return std::nullopt;
  if (!pairs.is_one_slice) pairs.source = from.front();
  if (block) pairs.target = {.start = slices(block).first, .length = pairs.target.length};
  return pairs;
}

std::uint64_t VirtualMapping::filled_before(std::uint64_t slice) const {
  return selected_before(target_.get(), whole_, whole_.empty() ? 0 : std::min(slice, whole_[0]));
}

}  // namespace framewire::hdf5
