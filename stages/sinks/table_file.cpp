#include "stages/sinks/table_file.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "pipeline/core/text.h"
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

TableFile::TableFile(const StepConfig& config, const StreamInfo& stream, const std::vector<Column>& columns,
                     const RunControl& control, Rows rows)
    : csv_(config.options.get<OutputPath>("path").extension() == ".csv"),
      has_bands_(stream.attributes.contains(kBandsAttribute)) {
  for (const char* name : {"frame", "time_ns"}) add_column({name});
  for (const Column& column : columns) add_column(column);
  if (has_bands_) add_column({kMissingBandsColumn});
  joints_.back() += csv_ ? "\n" : "}\n";
  const bool one_a_frame = rows == Rows::one_a_frame;
  const auto make_part = [header = csv_ ? header_ + "\n" : "", one_a_frame](const std::filesystem::path& path,
                                                                            const StreamInfo& begun,
                                                                            std::uint64_t /*number*/) {
    return make_rows_part(path, begun, header, one_a_frame);
  };
  recording_ = std::make_unique<Recording>(
      config, stream,
      RecordingKind{.files_of = files_of, .make_part = make_part, .one_record_a_frame = one_a_frame},
      control);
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

void TableFile::add_row(const FrameStamp& frame, std::span<const Cell> cells) {
  line_.clear();
  std::size_t place = 0;
  add_cell(place++, frame.id);
  add_cell(place++, frame.time_ns);
  for (const Cell& cell : cells) add_cell(place++, cell);
  if (has_bands_) add_cell(place, std::uint64_t{frame.missing_bands});
  line_ += joints_.back();
  recording_->append(frame, std::as_bytes(std::span(line_)));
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

}  // namespace framewire
