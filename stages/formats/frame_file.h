#pragma once

#include <optional>

#include "pipeline/step/options.h"
#include "stages/formats/array_io.h"
#include "stages/formats/axis_order.h"
#include "stages/formats/file_format.h"

namespace framewire {

/// Frames `first` up to but not including `end`.
struct FrameSelection {
  std::uint64_t first = 0;
  std::optional<std::uint64_t> end;
};

/// A file, a glob or a folder, and how to read it, as `read` and a calibration map both give them.
struct FrameFileSpec {
  std::filesystem::path path;
  std::optional<Shape> shape;
  std::optional<DType> dtype;
  std::uint64_t offset = 0;
  FrameSelection frames;
  /// Empty if it is to be found.
  std::string dataset{};
  Axes axes{};
  bool fills_unwritten = false;

  /// The keys other than `path`.
  static std::vector<Key> keys();
  static FrameFileSpec from(const Options& options);

  /// How `file`, one of those that `path` names, is to be read.
  FileFormat format_of(const std::filesystem::path& file) const;
  bool is_raw() const { return format_of(path) == FileFormat::raw; }
  /// The format of raw frames as they are stored. Throws unless both shape and type are given.
  FrameFormat raw_format() const;
  /// Every file that the frames come from, linked ones too, as far as they can be found. Never throws.
  std::vector<std::filesystem::path> files() const;
};

struct Origin;
class Provenance;

/// The frames of a file in any format that we read. Opening checks all that can be checked without
/// reading pixels.
class FrameFile {
 public:
  explicit FrameFile(const FrameFileSpec& spec);

  const FrameFormat& format() const { return order_.format(); }
  std::uint64_t frames() const { return frames_; }
  /// `given`, and what else the files say of their frames, such as their sample rate. Throws an InputError if
  /// they leave in doubt one that matters, such as which pixels are invalid.
  TextMap attributes(TextMap given = {}) const;
  /// What they say of the stream that the frames came from, and of each frame's stamp.
  Provenance& provenance() const { return *provenance_; }
  /// As in a FrameStamp; 0 unless framewire recorded the frame.
  std::uint32_t missing_bands(std::uint64_t index);
  void read(std::uint64_t index, std::byte* frame);

 private:
  FrameFile(const FrameFileSpec& spec, std::vector<Origin> origins);

  std::unique_ptr<ArrayReader> array_;
  AxisOrder order_;
  std::shared_ptr<Provenance> provenance_;
  std::uint64_t first_ = 0;
  std::uint64_t frames_ = 0;
};

}  // namespace framewire
