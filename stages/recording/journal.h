#pragma once

#include <filesystem>

#include "pipeline/base/core/unique_fd.h"
#include "pipeline/base/frame/resume_point.h"
#include "stages/formats/stamp_list.h"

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
  /// The drops from frame `id` on.
  void read_drops(std::uint64_t id, const GapVisitor& visit) const;
  void add_part(const RecordedFrames& frames);
  void add_drop(Range ids, const std::string& reason);

 private:
  /// Gives each line's IDs and fate, and returns where the last whole one ends.
  std::uint64_t read_lines(const std::function<void(Range, const std::string&)>& visit) const;
  void append(const std::string& lines);

  std::filesystem::path path_;
  UniqueFd fd_;
};

}  // namespace framewire
