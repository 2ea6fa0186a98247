#pragma once

#include <set>

#include "pipeline/base/core/unique_fd.h"
#include "stages/formats/recording_status.h"

namespace framewire {

/// A hidden file beside a recording, which says whose it is for as long as that stream may come back.
/// By it a restarted process tells its own unfinished recording from a file that it must not touch.
struct Bookmark {
  /// The values are those in the file.
  enum class State : std::uint8_t {
    open = 0,
    /// All that was committed is on disk.
    synced = 1,
    /// The stream went on without the recording.
    disabled = 2,
    /// Another program deleted or cut it meanwhile.
    damaged = 3,
  };

  static std::filesystem::path path_beside(const std::filesystem::path& first_part);
  /// Nothing if there is none that this release can read.
  static std::optional<Bookmark> load(const std::filesystem::path& path);

  /// Makes it `stream`'s, as this process has it.
  void sign(const StreamInfo& stream);
  bool is_of(const StreamInfo& stream) const;
  /// What differs between its frames and `stream`'s, or nothing.
  std::optional<std::string> change_in(const StreamInfo& stream) const;
  /// Whether the host has stopped since, with some of the recording not on disk.
  bool outlived_its_host() const;

  std::string identity;
  std::string format;
  std::string recipe;
  /// An earlier release wrote none of these three.
  std::optional<std::string> steps;
  TextMap maps;
  TextMap bands;
  std::int64_t started_ns = 0;
  std::uint32_t earlier_that_second = 0;

  /// How many parts have been begun.
  std::uint64_t parts = 0;
  bool last_part_is_full = false;
  /// The full parts have every frame below this, even if they have been moved away since.
  std::uint64_t floor = 0;
  /// How many frames they have. Without it, no journal has their IDs.
  std::optional<std::uint64_t> frames;
  /// One for each file of the last part. Until there are any, none of its frames was acknowledged.
  std::vector<FileSample> samples;
  /// Full parts that have been found cut short.
  std::set<std::uint64_t> cut_parts;
  /// Set while a replacement takes its final name.
  bool renaming = false;
  std::string boot;
  State state = State::open;
  /// How many frames or rows the last part had at its latest commit.
  std::uint64_t committed = 0;
};

/// Keeps a bookmark on disk.
class BookmarkFile {
 public:
  void save(const std::filesystem::path& path, const Bookmark& bookmark);
  /// For a change of `state` or `committed` alone. It is one small write, and needs no free space.
  void update(const Bookmark& bookmark);

 private:
  std::filesystem::path path_;
  UniqueFd fd_;
  std::size_t tail_at_ = 0;
};

}  // namespace framewire
