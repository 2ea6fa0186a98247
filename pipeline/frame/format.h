#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pipeline/frame/dtype.h"

namespace framewire {

using Shape = std::vector<std::uint64_t>;

/// Such as "4096 x 4096".
std::string to_string(const Shape& shape);

/// The product of the axes, or the largest value if that would overflow.
std::uint64_t element_count(const Shape& shape);

/// A frame's shape and type. Elements are in C order and little-endian.
struct FrameFormat {
  Shape shape;
  DType dtype = DType::u8;

  std::size_t elements() const { return element_count(shape); }
  std::size_t bytes() const { return elements() * size_of(dtype); }
  std::size_t columns() const { return shape.back(); }
  std::size_t rows() const { return shape.size() < 2 ? 1 : shape[shape.size() - 2]; }
  std::size_t planes() const { return elements() / (rows() * columns()); }

  /// Throws an InputError unless rank and size are within the limits.
  void validate() const;

  bool operator==(const FrameFormat&) const = default;
};

/// Such as "4096 x 4096 u16".
std::string to_string(const FrameFormat& format);

}  // namespace framewire
