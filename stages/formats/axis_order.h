#pragma once

#include <span>

#include "framewire/format.h"

namespace framewire {

/// For each axis of a result, which axis of the source it is: the argument of numpy.transpose.
using Axes = std::vector<std::size_t>;

/// How many elements lie between neighbours along each axis, in C order.
Shape strides_of(const Shape& shape);

/// One axis of a copy, with its strides in bytes.
struct Stride {
  std::size_t count = 1;
  std::size_t from = 0;
  std::size_t to = 0;
};

/// Copies elements of `size` bytes, which lie side by side along the destination's `columns`.
void copy_elements(const std::byte* from, std::byte* to, Stride rows, Stride columns, std::size_t size);

/// Fills `to`, an array of `shape` in C order, with elements that lie `from_strides` elements apart.
void gather(const std::byte* from, const Shape& from_strides, std::byte* to, const Shape& shape, DType dtype);

/// Puts the axes of frames in another order.
class AxisOrder {
 public:
  /// No `axes` leave them as they are. Throws an InputError unless there is one for each of the frame's.
  AxisOrder(const FrameFormat& stored, const Axes& axes);

  const FrameFormat& format() const { return format_; }
  bool is_unchanged() const { return stored_strides_.empty(); }
  /// Where to put the stored frame that is meant for `frame`.
  std::span<std::byte> begin(std::byte* frame);
  void end(std::byte* frame) const;
  /// The same from any thread, unless the order is unchanged.
  void reorder(const std::byte* stored, std::byte* frame) const;
  /// The same for a byte for each element.
  std::vector<std::uint8_t> of_bytes(const std::vector<std::uint8_t>& stored) const;

 private:
  FrameFormat format_;
  /// Empty if nothing moves.
  Shape stored_strides_;
  std::vector<std::byte> stored_;
};

}  // namespace framewire
