#include "stages/sinks/table_file.h"

#include <fmt/core.h>

#include <cmath>

#include "pipeline/core/text.h"
#include "stages/formats/input_file.h"

namespace framewire {

void TableFile::check(const OutputPath& path) {
  if (path.extension() != ".jsonl" && path.extension() != ".csv") {
    throw KeyError("path", fmt::format("rows are written as .jsonl or .csv, not '{}'; change the extension",
                                       path.extension()));
  }
}

TableFile::TableFile(std::filesystem::path path, bool overwrite, std::vector<std::string> columns,
                     const RunControl& control)
    : path_(std::move(path)),
      overwrite_(overwrite),
      csv_(extension_of(path_) == ".csv"),
      columns_(std::move(columns)),
      control_(control) {}

void TableFile::open() {
  file_ = std::make_unique<OutputFile>(path_, overwrite_, &control_);
  if (csv_) file_->append(join(columns_, ",") + "\n");
}

void TableFile::add_row(std::span<const Cell> cells) {
  if (!file_) open();
  line_.clear();
  for (std::size_t column = 0; column < cells.size(); ++column) {
    if (csv_ && column > 0) line_ += ',';
    if (!csv_) line_.append(column == 0 ? "{\"" : ", \"").append(columns_[column]).append("\": ");
    const auto* number = std::get_if<double>(&cells[column]);
    if (number != nullptr && (csv_ ? std::isnan(*number) : !std::isfinite(*number))) {
      line_ += csv_ ? "nan" : "null";
    } else {
      std::visit([this](auto value) { fmt::format_to(std::back_inserter(line_), "{}", value); },
                 cells[column]);
    }
  }
  line_ += csv_ ? "\n" : "}\n";
  file_->append(line_);
}

void TableFile::commit() {
  file_->flush();
  file_->checkpoint();
}

void TableFile::close(Status stream_status) {
  if (!file_ && stream_status == Status::ok) {
    open();
    commit();
  }
  if (file_) file_->close();
}

}  // namespace framewire
