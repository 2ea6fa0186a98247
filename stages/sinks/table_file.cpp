#include "stages/sinks/table_file.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "pipeline/core/text.h"
#include "stages/formats/input_file.h"
#include "stages/sinks/recorded_rows.h"

namespace framewire {
namespace {

/// One line, that a spreadsheet takes for text.
std::string as_csv_text(const std::string& name) {
  std::string text = printable(name);
  if (text.find_first_of("=+-@") == 0) text.insert(0, "'");
  if (text.find_first_of(",\"") == std::string::npos) return text;
  return '"' + join(split(text, '"'), "\"\"") + '"';
}

}  // namespace

void TableFile::check(const OutputPath& path) {
  if (path.extension() != ".jsonl" && path.extension() != ".csv") {
    throw KeyError("path", fmt::format("rows are written as .jsonl or .csv, not '{}'; change the extension",
                                       path.extension()));
  }
}

TableFile::TableFile(const OutputPath& path, const StreamInfo& stream, bool overwrite,
                     const std::vector<Column>& columns, const RunControl& control, Rows rows)
    : bookmark_(path, stream),
      path_(bookmark_.path_of_part(0)),
      overwrite_(overwrite),
      csv_(extension_of(path_) == ".csv"),
      has_bands_(stream.attributes.contains(kBandsAttribute)),
      control_(control) {
  for (const char* name : {"frame", "time_ns"}) add_column({name});
  for (const Column& column : columns) add_column(column);
  if (has_bands_) add_column({kMissingBandsColumn});
  joints_.back() += csv_ ? "\n" : "}\n";
  if (bookmark_.parts() > 0) take_up(rows);
}

void TableFile::add_column(const Column& column) {
  const bool is_first = joints_.size() == 1;
  if (!csv_) {
    const std::string key =
        nlohmann::json(column.name).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    joints_.back() += fmt::format("{}{}: {}", is_first ? "{" : ", ", key, column.length > 0 ? "[" : "");
  }
  for (std::size_t i = 0; i < std::max<std::size_t>(column.length, 1); ++i) {
    if (csv_ ? !is_first : i > 0) joints_.back() += csv_ ? "," : ", ";
    joints_.emplace_back();
    header_ += (is_first ? "" : ",") +
               as_csv_text(column.length > 0 ? fmt::format("{}_{}", column.name, i) : column.name);
  }
  if (!csv_ && column.length > 0) joints_.back() += "]";
}

void TableFile::take_up(Rows rows) {
  file_ = OutputFile::reopen(path_);
  bookmark_.verify(0, *file_);
  const WholeRows whole =
      bookmark_.vouched() ? read_recorded_rows(path_, bookmark_.stream(), recorded_before_) : WholeRows{};
  file_->cut_to(whole.bytes);
  if (rows == Rows::any_number && whole.count > 0) {
    // It may lack rows, and then it comes again. If it was acknowledged it will not, so they have to stay.
    last_frame_ = whole.last_frame;
    rows_of_last_frame_ = whole.rows_of_last_frame;
    read_recorded_rows(path_, bookmark_.stream(), recorded_before_ = {}, whole.count - rows_of_last_frame_);
  }
  is_new_ = file_->size() == 0;
  if (!is_new_) return;
  bookmark_.claim(0, 0, {path_}, true);
  add_header();
}

void TableFile::open() {
  bookmark_.claim(0, 0, {path_}, overwrite_);
  file_ = std::make_unique<OutputFile>(path_, overwrite_, &control_);
  add_header();
}

void TableFile::add_header() {
  if (csv_) file_->append(header_ + "\n");
}

void TableFile::add_row(const FrameStamp& frame, std::span<const Cell> cells) {
  if (!file_) open();
  if (frame.id == last_frame_ && rows_of_last_frame_ > 0) {
    --rows_of_last_frame_;
    return;
  }
  line_.clear();
  std::size_t place = 0;
  add_cell(place++, frame.id);
  add_cell(place++, frame.time_ns);
  for (const Cell& cell : cells) add_cell(place++, cell);
  if (has_bands_) add_cell(place, std::uint64_t{frame.missing_bands});
  file_->append(line_ += joints_.back());
}

void TableFile::add_cell(std::size_t place, const Cell& cell) {
  line_ += joints_[place];
  const auto* number = std::get_if<double>(&cell);
  if (number != nullptr && (csv_ ? std::isnan(*number) : !std::isfinite(*number))) {
    line_ += csv_ ? "nan" : "null";
  } else {
    std::visit([this](auto value) { fmt::format_to(std::back_inserter(line_), "{}", value); }, cell);
  }
}

void TableFile::commit() {
  if (!file_) open();
  file_->flush();
  // Enough to hold the first frame's capture time.
  constexpr std::uint64_t kSampleBytes = 100;
  if (std::exchange(is_new_, false)) bookmark_.vouch({{file_.get(), {0, kSampleBytes}}});
  file_->checkpoint();
}

void TableFile::close(Status stream_status) {
  if (line_.empty() && is_new_ && stream_status == Status::ok) commit();
  if (file_) file_->close();
}

}  // namespace framewire
