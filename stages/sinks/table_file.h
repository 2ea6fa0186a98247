#pragma once

#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "stages/sinks/recording.h"

namespace framewire {

/// Rows of numbers about frames, as JSON Lines or CSV by the extension.
class TableFile {
 public:
  using Cell = std::variant<std::uint64_t, std::int64_t, double>;
  enum class Rows : bool { one_a_frame, any_number };

  struct Column {
    std::string name;
    /// If not 0, it is a list of so many cells: an array in JSON, and NAME_0, NAME_1 and so on in CSV.
    std::size_t length = 0;
  };

  /// Throws a KeyError unless the extension is one of the two.
  static void check(const OutputPath& path);

  /// `columns` follow `frame` and `time_ns`.
  TableFile(const StepConfig& config, const StreamInfo& stream, const std::vector<Column>& columns,
            const RunControl& control, Rows rows = Rows::one_a_frame);

  static std::vector<std::filesystem::path> files_of(const std::filesystem::path& path) { return {path}; }

  /// Numbers keep every digit. JSON has no NaN or infinity, so there they are null.
  void add_row(const FrameStamp& frame, std::span<const Cell> cells);
  Recording& recording() { return *recording_; }

 private:
  void add_column(const Column& column);
  void add_cell(std::size_t place, const Cell& cell);

  bool csv_;
  bool has_bands_;
  std::string header_;
  /// What comes before each cell of a row, and after the last.
  std::vector<std::string> joints_{""};
  std::string line_;
  std::unique_ptr<Recording> recording_;
};

}  // namespace framewire
