// What a recording says of itself: inside HDF5, and for other formats in PATH.framewire.json.
#pragma once

#include <array>
#include <filesystem>
#include <optional>

#include "framewire/stream.h"

namespace framewire {

inline constexpr std::string_view kStatusSuffix = ".framewire.json";
/// Besides the report's statuses: it is being written or its writer was killed, and it is a full part.
inline constexpr const char* kRunning = "running";
inline constexpr const char* kContinued = "continued";
/// What is found in place of a status that cannot be parsed.
inline constexpr const char* kUnreadable = "unreadable";

/// The offset, length and hash of bytes that never change once they are written, by which a file is known.
using FileSample = std::array<std::uint64_t, 3>;
/// Of no more than the first 4 KiB of `bytes`, and of fewer if the file ends there.
FileSample sample_of(const std::filesystem::path& file, Range bytes);
inline bool has_sample(const std::filesystem::path& file, const FileSample& sample) {
  return sample_of(file, {sample[0], sample[1]}) == sample;
}

struct RecordingStatus {
  std::string status = kRunning;
  bool finished = false;
  std::optional<std::int64_t> end_ns{};
  /// In this file: its frames or rows, and how many of those lack a band.
  std::uint64_t frames = 0;
  std::uint64_t incomplete = 0;
  /// Over the whole stream, once that has ended.
  std::optional<std::map<std::string, std::uint64_t>> dropped{};
  /// Of live keys, as far as they bear on this file. An empty value is the config's own again.
  std::vector<KeyChange> changes{};
};

/// The part of that which framewire reads back.
struct FoundStatus : RecordingStatus {
  std::string stream_name;
  TextMap metadata;
  /// The same in all parts of one recording.
  std::string start_time{};
  std::optional<std::uint64_t> expected_frames{};
  // Earlier releases stored these in HDF5 alone, or not at all.
  std::optional<FrameFormat> format{};
  TextMap attributes{};
  std::optional<std::uint64_t> first_id{};
  std::optional<std::uint64_t> part{};
  std::optional<std::int64_t> first_time_ns{};
  std::vector<Field> fields{};
  /// Whether it has one writer's share of a master's frames.
  bool is_data_file = false;
};

/// What the status of a file of frames has, and a table's has not.
struct FramesFacts {
  std::uint64_t part = 0;
  /// Of the file's first frame. It shows whether the list of times has been rounded or sorted since.
  std::optional<std::int64_t> first_time_ns{};
  /// Those that its list has.
  std::vector<Field> fields{};
};

/// From the JSON that to_json() makes of them. Throws unless a stream could have them.
std::vector<Field> parse_fields(const std::string& json);

std::filesystem::path status_path(const std::filesystem::path& recording);
/// With a `sample` of the file of frames, the status no longer counts once another file is saved there.
void write_status_file(const std::filesystem::path& recording, const StreamInfo& stream,
                       const RecordingStatus& status, const std::optional<FileSample>& sample,
                       const std::optional<FramesFacts>& frames = std::nullopt);
std::optional<FoundStatus> read_status_file(const std::filesystem::path& recording);
/// From wherever it is. Nothing if the file does not say, and then it counts as finished.
std::optional<FoundStatus> find_status(const std::filesystem::path& recording);

}  // namespace framewire
