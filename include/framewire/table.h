// A table in memory: a TableHeader, and then each column in turn. A column has `room` cells, of which the
// first `rows` count, and is padded to a multiple of 8 bytes.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "framewire/format.h"
#include "framewire/number.h"

namespace framewire {

struct TableHeader {
  std::uint32_t rows = 0;
  std::uint32_t room = 0;
};

/// Where a column begins in a table with that much room. For the number of columns, where the table ends.
std::size_t column_offset(const FrameFormat& format, std::size_t column, std::uint64_t room);

/// Reads one frame's table. `format` must outlive it.
class TableView {
 public:
  TableView(const FrameFormat& format, const std::byte* data) : format_(&format), data_(data) {}

  const std::vector<Column>& columns() const { return format_->table; }
  std::size_t rows() const { return header().rows; }
  bool has(std::string_view column) const;

  /// A column's cells, one after the other. Throws an InputError if it is absent, or does not hold a T.
  template <class T>
  std::span<const T> column(std::string_view name) const {
    const std::span<const std::byte> cells = cells_of(name, dtype_of<T>());
    return {reinterpret_cast<const T*>(cells.data()), cells.size() / sizeof(T)};
  }
  /// The same for a column of any type.
  std::vector<double> numbers(std::string_view name) const;
  /// The cells of each column.
  std::vector<std::span<const std::byte>> cells() const;

  /// Throws an InputError unless it is whole and fits its format, with a length of `bytes`.
  void check(std::size_t bytes) const;
  /// Copies it with no room to spare, and returns the copy's length.
  std::size_t pack_into(std::byte* copy) const;

 private:
  const TableHeader& header() const { return *reinterpret_cast<const TableHeader*>(data_); }
  std::size_t index_of(std::string_view name) const;
  std::span<const std::byte> cells_of(std::string_view name, DType dtype) const;

  const FrameFormat* format_;
  const std::byte* data_;
};

/// Fills one frame's table, which it empties first. `format` must outlive it.
class TableWriter {
 public:
  TableWriter(const FrameFormat& format, std::byte* data);

  bool is_full() const { return header_->rows == header_->room; }
  /// A number for each column, or several for one of lists. Throws a RunError if the table is full.
  void add_row(std::span<const Number> numbers);
  void add_row(std::initializer_list<Number> numbers) { add_row({numbers.begin(), numbers.size()}); }

 private:
  const FrameFormat* format_;
  TableHeader* header_;
};

}  // namespace framewire
