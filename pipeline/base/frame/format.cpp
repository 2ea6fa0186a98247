#include "framewire/format.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <set>

#include "framewire/table.h"
#include "pipeline/base/core/error.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"

namespace framewire {
namespace {

void validate_table(const FrameFormat& format) {
  if (format.table.size() > kMaxColumns)
    throw InputError(
        fmt::format("a table has {} columns, and the limit is {}", format.table.size(), kMaxColumns));
  std::set<std::string> names{"data", "frame", "time_ns"};
  std::uint64_t row_bytes = 0;
  for (const Column& column : format.table) {
    if (column.name.empty() || !names.insert(column.name).second)
      throw InputError(
          fmt::format("a table's column cannot be named '{}', which is taken; rename it", column.name));
    if (column.name.find('\0') != std::string::npos)
      throw InputError(
          fmt::format("the name of the column '{}' has a NUL; rename it", printable(column.name)));
    if (traits_of(column.dtype).complex)
      throw InputError(fmt::format("the column '{}' is complex; make two of it", column.name));
    row_bytes += column.cell_bytes();
  }
  for (const Column& column : format.table) {
    // As CSV names the numbers of a list.
    const std::size_t joint = column.name.rfind('_');
    if (joint == std::string::npos) continue;
    const auto list = std::ranges::find(format.table, column.name.substr(0, joint), &Column::name);
    const std::int64_t index = parse_integer(column.name.substr(joint + 1)).value_or(-1);
    if (list != format.table.end() && index >= 0 && index < list->length)
      throw InputError(fmt::format("a table's column cannot be named '{}', which '{}' takes; rename it",
                                   column.name, list->name));
  }
  if (format.shape.size() != 2 || format.most_rows() == 0 || format.fewest_rows() > format.most_rows())
    throw InputError("a table needs room for a row at least");
  if (format.most_rows() > kMaxFrameBytes / row_bytes) {
    throw InputError(fmt::format("a {} is over the limit of {}; allow fewer rows", to_string(format),
                                 human_bytes(kMaxFrameBytes)));
  }
}

}  // namespace

std::string to_string(const Shape& shape) {
  std::vector<std::string> axes;
  axes.reserve(shape.size());
  for (const std::uint64_t axis : shape) axes.push_back(std::to_string(axis));
  return join(axes, " x ");
}

std::uint64_t element_count(const Shape& shape) {
  if (std::ranges::find(shape, 0U) != shape.end()) return 0;
  std::uint64_t count = 1;
  for (const std::uint64_t axis : shape) {
    if (__builtin_mul_overflow(count, axis, &count)) return std::numeric_limits<std::uint64_t>::max();
  }
  return count;
}

std::size_t FrameFormat::bytes() const {
  if (is_table()) return column_offset(*this, table.size(), most_rows());
  const std::size_t plain = elements() * size_of(dtype);
  // What cannot be compressed grows by under 1%, in blocks of the usual size.
  return is_compressed() ? plain + plain / 64 + 64 : plain;
}

void FrameFormat::validate() const {
  if (is_table()) return validate_table(*this);
  if (shape.empty() || shape.size() > kMaxRank) {
    throw InputError(fmt::format("a frame has 1 to {} axes, not {}", kMaxRank, shape.size()));
  }
  if (elements() == 0) throw InputError(fmt::format("a frame of {} is empty", to_string(shape)));
  if (elements() > kMaxFrameBytes / size_of(dtype)) {
    throw InputError(fmt::format("a frame of {} is over the limit of {}; use smaller frames",
                                 to_string(*this), human_bytes(kMaxFrameBytes)));
  }
}

std::string to_string(const FrameFormat& format) {
  if (format.is_table()) {
    return fmt::format("table of {} column{}, {}", format.table.size(), format.table.size() == 1 ? "" : "s",
                       format.fewest_rows() == 1 && format.most_rows() == 1
                           ? "1 row"
                           : fmt::format("up to {} rows", format.most_rows()));
  }
  return fmt::format("{} {}{}", to_string(format.shape), name_of(format.dtype),
                     format.is_compressed() ? " bslz4" : "");
}

}  // namespace framewire
