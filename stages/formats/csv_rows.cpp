#include "stages/formats/csv_rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"

namespace framewire {
namespace {

constexpr std::size_t kLongestCsvLine = 8 * kKiB;

std::string_view unquoted_cell(std::string_view cell) {
  const auto is_padding = [](char character) { return character == ' ' || character == '"'; };
  while (!cell.empty() && is_padding(cell.front())) cell.remove_prefix(1);
  while (!cell.empty() && is_padding(cell.back())) cell.remove_suffix(1);
  return cell;
}

}  // namespace

CsvRows::CsvRows(const std::filesystem::path& path, std::vector<std::string> columns, std::size_t required,
                 bool may_be_torn, std::string_view remedy)
    : file_(path),
      columns_(std::move(columns)),
      may_be_torn_(may_be_torn),
      remedy_(remedy),
      places_(columns_.size(), std::string_view::npos) {
  constexpr std::uint64_t kMostTitleLines = 16;
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  while (place_.line < kMostTitleLines && next_line()) {
    if (line_.starts_with(kByteOrderMark)) line_.remove_prefix(kByteOrderMark.size());
    if (take_as_header(required)) return;
  }
  if (may_be_torn_ && place_.line == 0) return;
  throw_bad_file(
      path, fmt::format("has no header that begins '{},{}' in UTF-8; {}", columns_[0], columns_[1], remedy_));
}

bool CsvRows::take_as_header(std::size_t required) {
  for (const char separator : {',', ';', '\t'}) {
    separator_ = separator;
    split_line();
    std::ranges::fill(places_, std::string_view::npos);
    for (std::size_t cell = cells_.size(); cell-- > 0;) {
      const auto column = std::ranges::find(columns_, lowercase(cells_[cell]));
      if (column != columns_.end()) places_[static_cast<std::size_t>(column - columns_.begin())] = cell;
    }
    if (std::ranges::count(std::span(places_).first(required), std::string_view::npos) == 0) return true;
  }
  return false;
}

bool CsvRows::next_line() {
  if (place_.offset >= file_.size()) return false;
  const std::uint64_t needed = std::min(place_.offset + kLongestCsvLine + 2, file_.size());
  if (place_.offset < window_offset_ || needed > window_offset_ + window_.size()) {
    window_offset_ = place_.offset;
    window_.resize(std::min<std::uint64_t>(16 * kLongestCsvLine, file_.size() - window_offset_));
    file_.read(window_offset_, std::as_writable_bytes(std::span(window_)));
  }
  const std::string_view rest =
      std::string_view(window_).substr(place_.offset - window_offset_, needed - place_.offset);
  line_ = {rest.begin(), std::ranges::find_if(rest, [](char one) { return one == '\n' || one == '\r'; })};
  lacks_its_end_ = line_.size() == rest.size();
  if (lacks_its_end_ && may_be_torn_ && line_.size() <= kLongestCsvLine) return false;
  ++place_.line;
  if (line_.size() > kLongestCsvLine) fail("is too long");
  place_.offset += line_.size() + (rest.substr(line_.size()).starts_with("\r\n") ? 2 : 1);
  return true;
}

void CsvRows::split_line() {
  cells_.clear();
  bool quoted = false;
  std::size_t start = 0;
  for (std::size_t at = 0; at < line_.size(); ++at) {
    if (line_[at] == '"') quoted = !quoted;
    if (quoted || line_[at] != separator_) continue;
    cells_.push_back(unquoted_cell(line_.substr(start, at - start)));
    start = at + 1;
  }
  cells_.push_back(unquoted_cell(line_.substr(start)));
}

bool CsvRows::next() {
  while (next_line()) {
    split_line();
    if (!std::ranges::all_of(cells_, &std::string_view::empty)) return true;
  }
  return false;
}

std::string_view CsvRows::text(std::size_t column) const {
  return places_[column] < cells_.size() ? cells_[places_[column]] : std::string_view();
}

template <class Whole>
Whole CsvRows::whole_number(std::size_t column, Whole lowest, Whole highest) const {
  const std::string_view cell = text(column);
  const char* const end = std::to_address(cell.end());
  Whole number = 0;
  const auto [after, error] = std::from_chars(std::to_address(cell.begin()), end, number);
  if (error == std::errc() && after == end && number >= lowest && number <= highest) return number;
  const bool is_rounded =
      cell.find("E+") != std::string_view::npos || cell.find("e+") != std::string_view::npos;
  fail(fmt::format("has '{}' as its {}, which {}", printable(cell.substr(0, 40)), columns_[column],
                   is_rounded ? "a spreadsheet has rounded" : "is no whole number that it can be"));
}

std::int64_t CsvRows::integer(std::size_t column, std::int64_t lowest, std::int64_t highest) const {
  return whole_number(column, lowest, highest);
}

Number CsvRows::number(std::size_t column, DType dtype) const {
  if (dtype == DType::i64) return integer(column, INT64_MIN, INT64_MAX);
  if (dtype == DType::u64) return whole_number<std::uint64_t>(column, 0, UINT64_MAX);
  std::string cell(text(column));
  // Where a spreadsheet parts cells by semicolons, it writes decimal commas.
  if (separator_ != ',') std::ranges::replace(cell, ',', '.');
  double number = 0;
  const auto [after, error] = std::from_chars(cell.data(), cell.data() + cell.size(), number);
  if (error == std::errc() && after == cell.data() + cell.size()) return number;
  fail(fmt::format("has '{}' as its {}, which is no number", printable(text(column).substr(0, 40)),
                   columns_[column]));
}

void CsvRows::fail(const std::string& what) const {
  throw_bad_file(file_.path(), fmt::format("line {} {}; {}", place_.line, what, remedy_));
}

}  // namespace framewire
