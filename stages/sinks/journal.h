#pragma once

#include <filesystem>

#include "pipeline/core/unique_fd.h"
#include "pipeline/frame/stream_info.h"

namespace framewire {

/// Goes with a bookmark, and has what a restart could not learn from the last part: the IDs of full parts
/// that have gaps, as those parts may be moved away, and the frames that were dropped. A line is the first
/// ID, the number of IDs, and the missing bands of recorded frames or = and the reason of dropped ones.
class Journal {
 public:
  static std::filesystem::path path_beside(const std::filesystem::path& first_part);

  Journal() = default;
  explicit Journal(const std::filesystem::path& first_part) : path_(path_beside(first_part)) {}

  /// Adds what it has to `frames`, and cuts off a torn last line.
  void read(const StreamInfo& stream, RecordedFrames& frames) const;
  void add_part(const RecordedFrames& frames);
  void add_drop(Range ids, const std::string& reason);

 private:
  void append(const std::string& lines);

  std::filesystem::path path_;
  UniqueFd fd_;
};

}  // namespace framewire
