#include "stages/formats/axis_order.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "pipeline/base/core/error.h"

namespace framewire {
namespace {

/// In tiles, so that neither side leaves the cache between neighbours.
template <std::size_t kSize>
void copy_plane(const std::byte* from, std::byte* to, Stride rows, Stride columns) {
  constexpr std::size_t kTile = 32;
  for (std::size_t top = 0; top < rows.count; top += kTile) {
    for (std::size_t left = 0; left < columns.count; left += kTile) {
      const std::size_t right = std::min(left + kTile, columns.count);
      for (std::size_t row = top; row < std::min(top + kTile, rows.count); ++row) {
        for (std::size_t column = left; column < right; ++column)
          std::memcpy(to + row * rows.to + column * kSize, from + row * rows.from + column * columns.from,
                      kSize);
      }
    }
  }
}

void copy_axes(const std::byte* from, std::byte* to, std::span<const Stride> axes, std::size_t size) {
  const Stride first = axes.front();
  if (axes.size() > 2 || (axes.size() == 2 && axes[1].from == size)) {
    for (std::size_t i = 0; i < first.count; ++i)
      copy_axes(from + i * first.from, to + i * first.to, axes.subspan(1), size);
  } else if (axes.size() == 1) {
    std::memcpy(to, from, first.count * size);
  } else {
    copy_elements(from, to, first, axes[1], size);
  }
}

}  // namespace

void copy_elements(const std::byte* from, std::byte* to, Stride rows, Stride columns, std::size_t size) {
  constexpr std::array kBySize{&copy_plane<1>, &copy_plane<2>, &copy_plane<4>, &copy_plane<8>,
                               &copy_plane<16>};
  kBySize.at(std::countr_zero(size))(from, to, rows, columns);
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

void gather(const std::byte* from, const Shape& from_strides, std::byte* to, const Shape& shape,
            DType dtype) {
  const std::size_t size = size_of(dtype);
  const Shape to_strides = strides_of(shape);
  std::vector<Stride> axes;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) axes.push_back({shape[axis], from_strides[axis] * size, to_strides[axis] * size});
  }
  if (axes.empty()) axes.push_back({1, size, size});
  if (axes.size() == 1) axes.insert(axes.begin(), Stride{});
  // The last axis is the destination's densest, and the one before it becomes the source's.
  std::stable_sort(axes.begin(), axes.end() - 1, [](Stride a, Stride b) { return a.from > b.from; });
  copy_axes(from, to, axes, size);
}

AxisOrder::AxisOrder(const FrameFormat& stored, const Axes& axes) : format_(stored) {
  if (!axes.empty() && axes.size() != stored.shape.size()) {
    throw InputError(fmt::format("'axes' lists {} axes, and a frame of {} has {}; list each of those once",
                                 axes.size(), to_string(stored.shape), stored.shape.size()));
  }
  if (std::ranges::is_sorted(axes)) return;
  const Shape strides = strides_of(stored.shape);
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    format_.shape[axis] = stored.shape[axes[axis]];
    stored_strides_.push_back(strides[axes[axis]]);
  }
}

std::span<std::byte> AxisOrder::begin(std::byte* frame) {
  if (stored_strides_.empty()) return {frame, format_.bytes()};
  stored_.resize(format_.bytes());
  return stored_;
}

std::vector<std::uint8_t> AxisOrder::of_bytes(const std::vector<std::uint8_t>& stored) const {
  std::vector<std::uint8_t> ordered = stored;
  if (!stored_strides_.empty())
    gather(reinterpret_cast<const std::byte*>(stored.data()), stored_strides_,
           reinterpret_cast<std::byte*>(ordered.data()), format_.shape, DType::u8);
  return ordered;
}

void AxisOrder::end(std::byte* frame) const {
  if (!stored_strides_.empty()) reorder(stored_.data(), frame);
}

void AxisOrder::reorder(const std::byte* stored, std::byte* frame) const {
  gather(stored, stored_strides_, frame, format_.shape, format_.dtype);
}

}  // namespace framewire
