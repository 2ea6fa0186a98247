// The three kinds of value: arrays, compressed arrays and tables.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "framewire/dtype.h"

namespace framewire {

struct Range {
  std::uint64_t first = 0;
  std::uint64_t count = 0;

  std::uint64_t end() const { return first + count; }
  bool operator==(const Range&) const = default;
};

using Shape = std::vector<std::uint64_t>;

/// Such as "4096 x 4096".
std::string to_string(const Shape& shape);

/// The product of the axes, or the largest value if that would overflow.
std::uint64_t element_count(const Shape& shape);

/// How an array is compressed. Its bytes are then those of one HDF5 chunk.
enum class Codec : std::uint8_t { none, bslz4 };

/// Of a table.
struct Column {
  std::string name;
  /// Any but the complex types.
  DType dtype = DType::f64;
  std::string unit{};
  /// If not 0, each cell is a list of so many numbers.
  std::uint32_t length = 0;

  std::size_t cell_bytes() const { return size_of(dtype) * (length > 0 ? length : 1); }
  bool operator==(const Column&) const = default;
};

/// What each frame has at one place in a pipeline. An array's elements are in C order and little-endian.
struct FrameFormat {
  Shape shape;
  DType dtype = DType::u8;
  /// If set, `shape` and `dtype` are those of the array that it stands for.
  Codec codec = Codec::none;
  /// If there are any it is a table, which table.h reads and writes.
  std::vector<Column> table{};

  /// Of `fewest_rows` to `most_rows` for each frame.
  static FrameFormat of_table(std::vector<Column> columns, std::uint64_t most_rows,
                              std::uint64_t fewest_rows = 0) {
    return {{most_rows, fewest_rows}, DType::u8, Codec::none, std::move(columns)};
  }

  bool is_table() const { return !table.empty(); }
  bool is_compressed() const { return codec != Codec::none; }
  /// Else its length varies, and FrameStamp::bytes has it.
  bool is_plain_array() const { return !is_table() && !is_compressed(); }
  /// The most that one value takes.
  std::size_t bytes() const;

  // Of an array.
  std::size_t elements() const { return element_count(shape); }
  std::size_t columns() const { return shape.back(); }
  std::size_t rows() const { return shape.size() < 2 ? 1 : shape[shape.size() - 2]; }
  std::size_t planes() const { return elements() / (rows() * columns()); }
  FrameFormat with(Codec other) const { return {shape, dtype, other, table}; }

  // Of a table.
  std::uint64_t most_rows() const { return shape.front(); }
  std::uint64_t fewest_rows() const { return shape.back(); }

  /// Throws an InputError unless it is within the limits.
  void validate() const;

  bool operator==(const FrameFormat&) const = default;
};

/// Such as "4096 x 4096 u16", "4096 x 4096 u16 bslz4" or "table of 8 columns, up to 4096 rows".
std::string to_string(const FrameFormat& format);

}  // namespace framewire
