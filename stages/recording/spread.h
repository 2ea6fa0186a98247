#pragma once

#include "stages/recording/output_path.h"

namespace framewire {

/// How `write` spreads a stream over files: its keys `writers`, `folders` and `master`.
struct Spread {
  static std::vector<Key> keys();
  Spread() = default;
  explicit Spread(const StepConfig& config);

  /// Throws a KeyError if they do not go with each other or with the path.
  void check(const StepConfig& config) const;
  /// Whether each part is a master with data files.
  bool has_data_files() const { return writers > 1 || !folders.empty(); }
  /// None if one depends on the stream, and there is none.
  std::optional<std::vector<std::filesystem::path>> folders_for(const StreamInfo* stream,
                                                                std::uint64_t part) const;
  /// Of a new part at `path`.
  std::vector<std::filesystem::path> data_files(const std::filesystem::path& path, const StreamInfo* stream,
                                                std::uint64_t part) const;

  std::vector<OutputPath> folders;
  std::size_t writers = 1;
  /// Of the parts.
  std::optional<OutputPath> master;
};

}  // namespace framewire
