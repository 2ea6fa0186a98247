#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "framewire/step.h"

namespace framewire {

/// A path in which {stream}, {time}, {part} and {meta.KEY} are filled in for each stream.
class OutputPath {
 public:
  static constexpr char kAnyCharacter = '\x03';

  /// Throws an InputError for an unknown placeholder, or a Windows path.
  OutputPath(std::filesystem::path folder, std::string pattern);

  /// A peer's text becomes part of one name, and can never lead to another folder. Returns nothing if
  /// there is no `stream` and the path depends on one.
  std::optional<std::filesystem::path> resolve(const StreamInfo* stream, std::uint64_t part = 0) const;
  /// The same, with `text` before its extension. kAnyCharacter there stands for any in a search.
  OutputPath with_suffix(std::string_view text) const;
  /// The same, with a hash after each text from the stream, so that no two give one name.
  OutputPath told_apart() const;
  /// told_apart() if a text is too long for a name, and else the same.
  OutputPath fit_for(const StreamInfo& stream) const;
  /// Whether it has a place for a text in which the two differ.
  bool distinguishes(const StreamInfo& stream, const std::string& other_name,
                     const TextMap& other_metadata) const;

  /// The numbers of the parts that exist.
  std::vector<std::uint64_t> existing_parts(const StreamInfo& stream) const;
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
  /// The names in its braces. With `in_name_alone`, not those in its folders.
  std::set<std::string> placeholders(bool in_name_alone = false) const;
  bool is_told_apart() const { return hashes_texts_; }
  bool has_time() const { return pattern_.find("{time}") != std::string::npos; }
  /// In lower case, with its dot.
  std::string extension() const;

 private:
  /// As a shell pattern, in which whatever is not known is a wildcard.
  std::string wildcards(const StreamInfo* stream, bool first_part_at_any_time = false) const;

  std::filesystem::path folder_;
  std::string pattern_;
  bool hashes_texts_ = false;
};

}  // namespace framewire
