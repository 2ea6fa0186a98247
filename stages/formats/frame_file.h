#pragma once

#include <optional>

#include "pipeline/step/options.h"
#include "stages/formats/array_io.h"

namespace framewire {

/// Frames `first` up to but not including `end`.
struct FrameSelection {
  std::uint64_t first = 0;
  std::optional<std::uint64_t> end;
};

/// A file and how to read it, as `read` and a calibration map both give them.
struct FrameFileSpec {
  std::filesystem::path path;
  std::optional<Shape> shape;
  std::optional<DType> dtype;
  std::uint64_t offset = 0;
  FrameSelection frames;

  /// The keys other than `path`.
  static std::vector<Key> keys();
  static FrameFileSpec from(const Options& options);

  bool is_raw() const;
  /// The format of raw frames. Throws unless both shape and type are given.
  FrameFormat raw_format() const;
};

/// The frames of a file in any format that we read. Opening checks all that can be checked without
/// reading pixels.
class FrameFile {
 public:
  explicit FrameFile(const FrameFileSpec& spec);

  const FrameFormat& format() const { return format_; }
  std::uint64_t frames() const { return frames_; }
  void read(std::uint64_t index, std::byte* frame);

 private:
  std::unique_ptr<ArrayReader> array_;
  FrameFormat format_;
  std::uint64_t first_ = 0;
  std::uint64_t frames_ = 0;
};

}  // namespace framewire
