#include "framewire/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "framewire/error.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"

namespace framewire {
namespace {

std::size_t column_bytes(const Column& column, std::uint64_t room) {
  return round_up(column.cell_bytes() * room, 8);
}

}  // namespace

std::string to_string(const Number& number) {
  if (number.dtype() == DType::f64) return fmt::format("{}", number.as<double>());
  return number.dtype() == DType::i64 ? std::to_string(number.as<std::int64_t>())
                                      : std::to_string(number.bits());
}

std::size_t column_offset(const FrameFormat& format, std::size_t column, std::uint64_t room) {
  std::size_t offset = sizeof(TableHeader);
  for (const Column& earlier : std::span(format.table).first(column)) offset += column_bytes(earlier, room);
  return offset;
}

bool TableView::has(std::string_view column) const {
  return std::ranges::find(columns(), column, &Column::name) != columns().end();
}

std::size_t TableView::index_of(std::string_view name) const {
  std::vector<std::string> names;
  for (const Column& column : columns()) {
    if (column.name == name) return names.size();
    names.push_back(column.name);
  }
  throw InputError(fmt::format("the table has no column '{}'; {}", name, suggestion(name, names)));
}

std::span<const std::byte> TableView::cells_of(std::string_view name, DType dtype) const {
  const std::size_t index = index_of(name);
  const Column& column = columns()[index];
  if (column.dtype != dtype) {
    throw InputError(
        fmt::format("the column '{}' holds {}, not {}", name, name_of(column.dtype), name_of(dtype)));
  }
  return {data_ + column_offset(*format_, index, header().room), rows() * column.cell_bytes()};
}

std::vector<double> TableView::numbers(std::string_view name) const {
  return visit_component(columns()[index_of(name)].dtype, [&]<class T>(T) {
    const std::span<const T> cells = column<T>(name);
    return std::vector<double>(cells.begin(), cells.end());
  });
}

std::vector<std::span<const std::byte>> TableView::cells() const {
  std::vector<std::span<const std::byte>> all;
  all.reserve(columns().size());
  const std::byte* start = data_ + sizeof(TableHeader);
  for (const Column& column : columns()) {
    all.emplace_back(start, rows() * column.cell_bytes());
    start += column_bytes(column, header().room);
  }
  return all;
}

void TableView::check(std::size_t bytes) const {
  const auto [rows, room] = bytes >= sizeof(TableHeader) ? header() : TableHeader{};
  if (rows >= format_->fewest_rows() && rows <= room && room <= format_->most_rows() &&
      column_offset(*format_, columns().size(), room) <= bytes)
    return;
  throw InputError(fmt::format("a table of {} bytes claims {} rows and room for {}, and is to have {} to {}",
                               bytes, rows, room, format_->fewest_rows(), format_->most_rows()));
}

std::size_t TableView::pack_into(std::byte* copy) const {
  const TableHeader packed{header().rows, header().rows};
  std::memcpy(copy, &packed, sizeof packed);
  std::size_t bytes = sizeof packed;
  for (const std::span<const std::byte> column : cells()) {
    std::byte* end = std::ranges::copy(column, copy + bytes).out;
    bytes += round_up(column.size(), 8);
    std::fill(end, copy + bytes, std::byte{});
  }
  return bytes;
}

TableWriter::TableWriter(const FrameFormat& format, std::byte* data)
    : format_(&format), header_(reinterpret_cast<TableHeader*>(data)) {
  *header_ = {0, static_cast<std::uint32_t>(format.most_rows())};
}

void TableWriter::add_row(std::span<const Number> numbers) {
  if (is_full()) throw RunError(fmt::format("a frame's table has more than its {} rows", header_->room));
  auto* start = reinterpret_cast<std::byte*>(header_ + 1);
  std::size_t taken = 0;
  for (const Column& column : format_->table) {
    const std::size_t count = std::max(column.length, 1U);
    taken += count;
    if (taken > numbers.size()) break;
    visit_component(column.dtype, [&]<class T>(T) {
      std::ranges::transform(numbers.subspan(taken - count, count),
                             reinterpret_cast<T*>(start) + header_->rows * count,
                             [](const Number& number) { return number.as<T>(); });
    });
    start += column_bytes(column, header_->room);
  }
  if (taken != numbers.size())
    throw RunError(fmt::format("a row of {} numbers does not fit the table's columns", numbers.size()));
  ++header_->rows;
}

}  // namespace framewire
