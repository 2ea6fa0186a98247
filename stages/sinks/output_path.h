#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "pipeline/step/step_type.h"

namespace framewire {

/// A path in which {stream}, {time}, {part} and {meta.KEY} are filled in for each stream.
class OutputPath {
 public:
  /// Throws an InputError for an unknown placeholder.
  OutputPath(std::filesystem::path folder, std::string pattern);

  /// A peer's text becomes part of one name, and can never lead to another folder. Returns nothing if
  /// there is no `stream` and the path depends on one.
  std::optional<std::filesystem::path> resolve(const StreamInfo* stream, std::uint64_t part = 0) const;
  /// The first part's path, and that of the last part that exists already, if any.
  std::vector<std::filesystem::path> first_and_existing(const StreamInfo* stream) const;
  /// The files that exist and whose names `rename` would make of the first part's, had `stream` had
  /// another time.
  std::vector<std::filesystem::path> existing_at_other_times(
      const StreamInfo& stream, std::filesystem::path (*rename)(const std::filesystem::path&)) const;
  /// Whether some stream and part would give `path`.
  bool could_be(const std::filesystem::path& path) const;
  /// Each KEY of a {meta.KEY}.
  std::vector<std::string> metadata_keys() const;
  bool has_part() const { return pattern_.find("{part}") != std::string::npos; }
  /// In lower case, with its dot.
  std::string extension() const;

 private:
  /// As a shell pattern, in which whatever is not known is a wildcard.
  std::string wildcards(const StreamInfo* stream, bool first_part_at_any_time = false) const;

  std::filesystem::path folder_;
  std::string pattern_;
};

}  // namespace framewire
