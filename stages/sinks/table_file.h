#pragma once

#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "pipeline/step/recording_sink.h"
#include "stages/formats/output_file.h"
#include "stages/sinks/bookmark.h"

namespace framewire {

/// Rows of numbers about frames, as JSON Lines or CSV by the extension. The file is made at the first
/// row, unless the stream's unfinished one is there to be taken up.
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
  TableFile(const OutputPath& path, const StreamInfo& stream, bool overwrite,
            const std::vector<Column>& columns, const RunControl& control, Rows rows = Rows::one_a_frame);

  RecordedFrames take_recorded_before() { return std::move(recorded_before_); }
  /// Numbers keep every digit. JSON has no NaN or infinity, so there they are null.
  void add_row(const FrameStamp& frame, std::span<const Cell> cells);
  void commit();
  void close(Status stream_status);
  void forget_stream() {
    if (file_) bookmark_.remove();
  }

 private:
  void open();
  void add_header();
  void add_column(const Column& column);
  void take_up(Rows rows);
  void add_cell(std::size_t place, const Cell& cell);

  Bookmark bookmark_;
  std::filesystem::path path_;
  bool overwrite_;
  bool csv_;
  bool has_bands_;
  std::string header_;
  /// What comes before each cell of a row, and after the last.
  std::vector<std::string> joints_{""};
  /// The frame that was being written when the last process ended, and how many of its rows the file has.
  std::uint64_t last_frame_ = 0;
  std::uint64_t rows_of_last_frame_ = 0;
  const RunControl& control_;
  RecordedFrames recorded_before_;
  std::unique_ptr<OutputFile> file_;
  /// Until its first commit.
  bool is_new_ = true;
  std::string line_;
};

}  // namespace framewire
