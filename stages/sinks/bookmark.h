#pragma once

#include "stages/formats/output_file.h"
#include "stages/sinks/output_path.h"

namespace framewire {

/// A hidden file beside a recording, which says whose it is for as long as that stream may come back.
/// By it a restarted process tells its own unfinished recording from a file that it must not touch.
class Bookmark {
 public:
  /// Bytes of a file that never change once they are written.
  struct Sample {
    OutputFile* file = nullptr;
    Range bytes;
  };

  /// Looks for this stream's.
  Bookmark(OutputPath path, StreamInfo stream);

  /// With the time at which the recording was first begun.
  const StreamInfo& stream() const { return stream_; }
  /// How many parts have been begun. At first, 0 unless there is a recording to take up.
  std::uint64_t parts() const { return parts_; }
  /// The parts before the last had every frame below this, even if they have been moved away since.
  std::uint64_t floor() const { return floor_; }
  std::filesystem::path path_of_part(std::uint64_t part) const {
    return path_.resolve(&stream_, part).value_or("");
  }

  /// Call before `files`, those of one part, are created. With `overwrite` it empties them.
  void claim(std::uint64_t part, std::uint64_t floor, const std::vector<std::filesystem::path>& files,
             bool overwrite);
  /// Whether vouch() has been called for the last part. Until then, none of its frames was acknowledged.
  bool vouched() const { return !samples_.empty(); }
  /// Call after a part's first commit, with a sample of each of its files.
  void vouch(const std::vector<Sample>& samples);
  /// Throws an InputError unless `file`, which had the sample of that `index`, is empty or still has it.
  void verify(std::size_t index, OutputFile& file) const;
  void remove() const;

 private:
  /// A sample's offset, length and hash.
  using Digest = std::array<std::uint64_t, 3>;

  static Digest digest_of(const Sample& sample);
  bool adopt(const std::filesystem::path& bookmark);
  void write();

  OutputPath path_;
  StreamInfo stream_;
  std::uint64_t parts_ = 0;
  std::uint64_t floor_ = 0;
  std::vector<Digest> samples_;
  bool on_disk_ = false;
};

/// The files that a recording step would write, and whether it may find them there. `with_companions`
/// gives all the files of the part at a path.
std::vector<FileUse> recording_files(
    const StepConfig& config, const StreamInfo* stream,
    const std::function<std::vector<std::filesystem::path>(const std::filesystem::path&)>& with_companions);

}  // namespace framewire
