#pragma once

#include <string>
#include <vector>

#include "framewire/number.h"
#include "stages/formats/input_file.h"

namespace framewire {

/// Some columns of a table that framewire wrote, and that a spreadsheet may have saved again: with a byte
/// order mark, other line ends, quotes, semicolons or tabs, empty rows and further columns.
class CsvRows {
 public:
  struct Place {
    std::uint64_t offset = 0;
    std::uint64_t line = 0;
  };

  /// Finds the header, which must have the first `required` of `columns`. With `may_be_torn`, a last line
  /// with no end is left out. Each failure is an InputError that ends with `remedy`.
  CsvRows(const std::filesystem::path& path, std::vector<std::string> columns, std::size_t required,
          bool may_be_torn, std::string_view remedy);

  bool has(std::size_t column) const { return places_[column] != std::string_view::npos; }
  /// Goes to the next row that is not empty, if there is one.
  bool next();
  Place place() const { return place_; }
  void go_to(Place place) { place_ = place; }

  // Of that row.
  std::string_view text(std::size_t column) const;
  std::int64_t integer(std::size_t column, std::int64_t lowest, std::int64_t highest) const;
  /// Of one of a field's three types.
  Number number(std::size_t column, DType dtype) const;
  bool lacks_its_end() const { return lacks_its_end_; }
  [[noreturn]] void fail(const std::string& what) const;

 private:
  template <class Whole>
  Whole whole_number(std::size_t column, Whole lowest, Whole highest) const;
  bool next_line();
  void split_line();
  bool take_as_header(std::size_t required);

  InputFile file_;
  std::vector<std::string> columns_;
  bool may_be_torn_;
  std::string_view remedy_;
  /// For each column, which of a row's cells it is.
  std::vector<std::size_t> places_;
  char separator_ = ',';

  std::string window_;
  std::uint64_t window_offset_ = 0;
  Place place_;
  std::string_view line_;
  bool lacks_its_end_ = false;
  std::vector<std::string_view> cells_;
};

}  // namespace framewire
