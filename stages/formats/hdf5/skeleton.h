// The library lays out a recording's groups and empty datasets, in memory and in the oldest form of the
// format. That has no checksums and no flags that a crash would leave set, so the datasets can be grown by
// adding chunks and changing a few numbers.
#pragma once

#include <filesystem>
#include <vector>

#include "stages/formats/nexus/layout.h"
#include "stages/formats/recording_status.h"

namespace framewire::hdf5 {

inline constexpr const char* kFramesName = "/entry/data/data";
inline constexpr const char* kIdsName = "/entry/data/frame";
inline constexpr const char* kTimesName = "/entry/data/time_ns";
inline constexpr const char* kFieldsName = "/entry/framewire/fields";
inline constexpr std::uint64_t kNumbersPerChunk = 1024;

inline constexpr const char* kGapsName = "/entry/framewire/gaps";
inline constexpr std::uint64_t kGapsPerChunk = 256;
struct GapRow {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  std::array<char, 32> reason{};
};

inline constexpr const char* kChangesName = "/entry/framewire/changes";
inline constexpr std::uint64_t kChangesPerChunk = 16;
struct ChangeRow {
  std::uint64_t from_frame = 0;
  std::array<char, 128> key{};
  std::array<char, 256> value{};
};

/// Of a field or a table's column.
inline std::string name_in_data(const std::string& name) { return "/entry/data/" + name; }

struct RecordingLayout {
  /// One more name for the frames, or empty.
  std::string dataset;
  std::uint64_t part = 0;
  /// For a master, whose frames are in other files.
  std::optional<std::uint64_t> writers{};
  /// For one of its data files.
  std::optional<std::uint64_t> writer{};
  std::string master_folder{};
  /// Null for the plain layout.
  std::shared_ptr<const nexus::Application> application{};
};

/// A dataset with a cell for each frame, or for each row of a table.
struct StoredColumn {
  Column column;
  /// Which of the stamp's fields it is, or of the table's columns. IDs and times are neither.
  std::optional<std::size_t> field{};
  std::optional<std::size_t> in_table{};
  std::uint64_t header = 0;
  /// For one that a layout adds, whose name is absolute.
  std::function<Number(const FrameStamp&)> derived{};

  std::string dataset() const { return derived ? column.name : name_in_data(column.name); }
  /// Fewer of long lists.
  std::uint64_t cells_per_chunk() const {
    return std::max<std::uint64_t>(kNumbersPerChunk / std::max(column.length, 1U), 1);
  }
};

/// Where the headers of the datasets that grow are.
struct Skeleton {
  /// Nothing for a table.
  std::optional<std::uint64_t> frames_header;
  bool compressed = false;
  bool is_master = false;
  /// The IDs, the times, the fields, and a table's own or those that a layout adds.
  std::vector<StoredColumn> columns;
  /// These three are empty if an earlier release wrote it.
  std::optional<std::uint64_t> gaps_header;
  std::optional<std::uint64_t> changes_header;
  std::vector<std::uint64_t> status_places;
  /// The whole file, if it is a new one.
  std::vector<std::byte> bytes;
};

/// Throws an InputError if the frames or a column cannot have their name.
Skeleton make_skeleton(const StreamInfo& stream, const RecordingLayout& layout);
/// It may lack fields of `stream`, which an earlier release did not have. Throws if its datasets differ
/// otherwise.
Skeleton find_skeleton(const std::filesystem::path& recording, const StreamInfo& stream);

/// For one that has places for it.
void write_status(const std::filesystem::path& recording, const Skeleton& skeleton,
                  const RecordingStatus& status);

}  // namespace framewire::hdf5
