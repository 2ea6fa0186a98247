#pragma once

#include <sys/types.h>

#include <filesystem>
#include <list>
#include <string>
#include <vector>

#include "apps/sample_jobs/files.h"
#include "pipeline/base/core/unique_fd.h"

namespace framewire::bench {

/// A folder that is measured.
struct Folder {
  std::filesystem::path path;
  /// Such as "ext4".
  std::string file_system;
  /// Its files are in memory, and not on a disk.
  bool in_memory = false;
  /// How much may be written there at a time.
  std::uint64_t room_bytes = 0;
};

/// Throws an InputError unless it is a folder.
Folder describe_folder(const std::filesystem::path& path);
/// For when the user names none: /dev/shm, which wears no disk, or if that is small the temporary folder.
Folder default_folder();

/// A new folder that is removed with all in it, even if this process is killed.
class ScratchFolder {
 public:
  explicit ScratchFolder(const std::filesystem::path& parent);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return folder_.path(); }

 private:
  TemporaryFolder folder_;
  /// A process that removes the folder once this pipe is closed.
  UniqueFd lifeline_;
  pid_t sweeper_ = -1;
};

/// A set of files, in a new subfolder of each of the folders that are measured.
class Scratch {
 public:
  explicit Scratch(const std::vector<Folder>& folders);

  std::vector<std::filesystem::path> folders() const;
  /// In the first folder.
  std::filesystem::path operator/(std::string_view name) const { return folders_.front().path() / name; }
  std::vector<std::filesystem::path> files() const;
  std::uint64_t bytes() const;
  /// So that the next to read them waits for the disk.
  void drop_from_cache() const;

 private:
  std::list<ScratchFolder> folders_;
};

}  // namespace framewire::bench
