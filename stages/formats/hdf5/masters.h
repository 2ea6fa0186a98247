// What ties a master that framewire wrote to the files that have its frames.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "framewire/format.h"

namespace framewire::hdf5 {

class Id;

/// A master has the one, and each data file of several writers the other.
inline constexpr const char* kWritersName = "/entry/framewire/writers";
inline constexpr const char* kWriterName = "/entry/framewire/writer";
inline constexpr const char* kPartName = "/entry/framewire/part";

/// The first `count` frames of a file are the master's frames `first`, `first + stride` and so on.
struct MappedFile {
  /// Absolute, or from the master's folder.
  std::string name;
  std::uint64_t first = 0;
  std::uint64_t stride = 1;
  std::uint64_t count = 0;
};

/// How many of `frames` the file `number` gets, when they go to so many `files` in turn.
constexpr std::uint64_t share_of(std::uint64_t frames, std::uint64_t number, std::uint64_t files) {
  return (frames + files - 1 - number) / files;
}

struct Ties {
  /// The library refuses it as empty or cut short, so nothing else is known.
  bool is_cut = false;
  /// The same in all files of a recording, and empty in a file that is not framewire's.
  std::string start_time;
  std::optional<std::uint64_t> writers;
  std::optional<std::uint64_t> writer;
  /// Of a data file: where its master was recorded, from its own folder.
  std::string master_folder;
  /// How many have IDs.
  std::uint64_t frames = 0;

  // A master's, unless they have been lost.
  std::vector<MappedFile> mapped;
  Shape frame_shape;
  std::uint64_t frames_header = 0;
};

/// Its start time, if it is a master that framewire wrote. Else empty.
std::string recording_of_master(const Id& file);
/// Whether it is the data file or the part that has that number in the recording.
bool is_source_of(const Id& file, const std::string& recording, std::uint64_t number);

/// Of any file, or of none.
Ties read_ties(const std::filesystem::path& path);

}  // namespace framewire::hdf5
