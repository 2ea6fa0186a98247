#pragma once

#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "stages/formats/output_file.h"
#include "stages/sinks/output_path.h"

namespace framewire {

/// Rows of numbers, as JSON Lines or CSV by the extension. The file is made at the first row.
class TableFile {
 public:
  using Cell = std::variant<std::uint64_t, std::int64_t, double>;

  /// Throws a KeyError unless the extension is one of the two.
  static void check(const OutputPath& path);

  TableFile(std::filesystem::path path, bool overwrite, std::vector<std::string> columns,
            const RunControl& control);

  /// Numbers keep every digit. JSON has no NaN or infinity, so there they are null.
  void add_row(std::span<const Cell> cells);
  void commit();
  void close(Status stream_status);

 private:
  void open();

  std::filesystem::path path_;
  bool overwrite_;
  bool csv_;
  std::vector<std::string> columns_;
  const RunControl& control_;
  std::unique_ptr<OutputFile> file_;
  std::string line_;
};

}  // namespace framewire
