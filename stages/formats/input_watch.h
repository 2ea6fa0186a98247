#pragma once

#include <sys/stat.h>

#include <map>

#include "stages/formats/array_io.h"
#include "stages/formats/recording_status.h"

namespace framewire {

/// Notices when a file changes while a stream reads it. One that only grows still has the same frames.
class InputWatch {
 public:
  /// HDF5 is rewritten all over as it grows, so only its own word says that it is not being replaced.
  enum class Kind : bool { plain, hdf5 };

  /// Call before the file is first read. Later calls change nothing.
  void add(const std::filesystem::path& file, Kind kind);
  void expect_growth(const std::filesystem::path& file);
  /// Call after each read. Throws an InputError if what was read may not be what the file first held.
  void check(const std::filesystem::path& file);

 private:
  struct Seen {
    struct stat facts{};
    Kind kind = Kind::plain;
    bool grows = false;
    std::vector<FileSample> samples;
  };

  static bool has_only_grown(const std::filesystem::path& file, const Seen& seen, const struct stat& now);

  std::map<std::string, Seen> files_;
};

/// `array`, with `files` checked after each read.
std::unique_ptr<ArrayReader> read_watched(std::unique_ptr<ArrayReader> array,
                                          std::shared_ptr<InputWatch> watch,
                                          std::vector<std::filesystem::path> files);

}  // namespace framewire
