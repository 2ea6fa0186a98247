// The library lays out a recording's groups and empty datasets, in memory and in the oldest form of the
// format. That has no checksums and no flags that a crash would leave set, so the datasets can be grown by
// adding chunks and changing a few numbers.
#pragma once

#include <filesystem>
#include <vector>

#include "stages/formats/recording_status.h"

namespace framewire::hdf5 {

inline constexpr const char* kFramesName = "/entry/data/data";
inline constexpr const char* kIdsName = "/entry/data/frame";
inline constexpr const char* kTimesName = "/entry/data/time_ns";
inline constexpr const char* kMissingBandsName = "/entry/data/missing_bands";
inline constexpr std::uint64_t kNumbersPerChunk = 1024;

inline constexpr const char* kGapsName = "/entry/framewire/gaps";
inline constexpr std::uint64_t kGapsPerChunk = 256;
struct GapRow {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  std::array<char, 32> reason{};
};

struct RecordingLayout {
  /// One more name for the frames, or empty.
  std::string dataset;
  bool compressed = false;
  std::uint64_t part = 0;
};

struct Skeleton {
  /// Where the headers are: of the frames, their IDs, their times and, if there is such, their missing bands.
  std::vector<std::uint64_t> headers;
  bool compressed = false;
  /// These two are empty if an earlier release wrote it.
  std::optional<std::uint64_t> gaps_header;
  std::vector<std::uint64_t> status_places;
  /// The whole file, if it is a new one.
  std::vector<std::byte> bytes;
};

/// Throws an InputError if the frames cannot have that name.
Skeleton make_skeleton(const StreamInfo& stream, const RecordingLayout& layout);
Skeleton find_skeleton(const std::filesystem::path& recording);
/// For one that has places for it.
void write_status(const std::filesystem::path& recording, const Skeleton& skeleton,
                  const RecordingStatus& status);

}  // namespace framewire::hdf5
