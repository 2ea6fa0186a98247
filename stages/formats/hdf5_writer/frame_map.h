#pragma once

#include <deque>
#include <vector>

#include "pipeline/base/core/clock.h"
#include "stages/formats/hdf5/masters.h"
#include "stages/formats/hdf5_writer/checksum.h"
#include "stages/formats/output_file.h"

namespace framewire::hdf5 {

/// The mappings of a master's virtual dataset. They name exactly the frames that it has: with open-ended ones
/// the library would take the longest file's word, and fill in for the others. So each length has a version
/// of its own, which counts once the file's head points at it.
class FrameMap {
 public:
  FrameMap(OutputFile& file, Shape frame_shape) : file_(file), frame_shape_(std::move(frame_shape)) {}

  /// Where the version at `address` ends, or 0 if the file has lost it.
  static std::uint64_t end_of(OutputFile& file, std::uint64_t address);
  /// Makes a closed master take its frames from `ties.mapped`.
  static void rewrite(const std::filesystem::path& master, const Ties& ties);

  /// The frames from `first` on go to these files in turn.
  void deal(std::uint64_t first, std::vector<std::string> names);
  /// Whether the last version is not the one for so many frames.
  bool is_stale(std::uint64_t frames) const { return !names_.empty() && frames != written_frames_; }
  /// Writes the version for so many frames, beside the latest ones, and returns its address.
  std::uint64_t write(std::uint64_t frames);

 private:
  struct Place {
    std::uint64_t address = 0;
    /// Of what it holds, which then differs from the next version only from `settled_bytes_` on.
    std::uint64_t mappings = 0;
    TimePoint written{};
  };

  void settle(const MappedFile& file);
  /// Returns how many there were.
  std::uint64_t encode_dealt(std::uint64_t frames);
  void encode(const MappedFile& file);
  void encode_selection(std::uint64_t first, std::uint64_t stride, std::uint64_t count);
  Place take_place();

  OutputFile& file_;
  Shape frame_shape_;
  std::uint64_t first_ = 0;
  std::vector<std::string> names_;
  std::uint64_t written_frames_ = UINT64_MAX;

  /// The last version, which begins with the mappings that gain no more frames.
  std::vector<std::byte> bytes_;
  std::size_t settled_bytes_ = 0;
  std::uint64_t settled_mappings_ = 0;
  /// Of those, for a version with so many mappings.
  Checksum settled_sum_;
  std::uint64_t summed_mappings_ = 0;

  /// The oldest first.
  std::deque<Place> places_;
  std::size_t place_bytes_ = 0;
};

}  // namespace framewire::hdf5
