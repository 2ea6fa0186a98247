#pragma once

#include <optional>

#include "framewire/keys.h"
#include "stages/formats/array_io.h"
#include "stages/formats/axis_order.h"
#include "stages/formats/frame_file_spec.h"

namespace framewire {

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
  /// Those on which the files agree.
  const TextMap& stated_attributes() const { return array_->attributes; }
  /// What they say of the stream that the frames came from, and of each frame's stamp.
  Provenance& provenance() const { return *provenance_; }
  /// That field; 0 unless framewire recorded the frame.
  std::uint32_t missing_bands(std::uint64_t index);
  void read(std::uint64_t index, std::byte* frame);
  /// Whether each frame is one bslz4 chunk, or at least the first file's are.
  bool is_stored_as_chunks() const;
  /// As ArrayReader's. The fetch must be done before this is moved or dropped.
  bool locate(std::uint64_t index, Fetch& fetch);
  bool locate_chunk(std::uint64_t index, Fetch& fetch);

 private:
  FrameFile(const FrameFileSpec& spec, std::vector<Origin> origins);

  /// Where that frame is in the array.
  Range bytes_of(std::uint64_t index) const;

  std::unique_ptr<ArrayReader> array_;
  AxisOrder order_;
  std::shared_ptr<Provenance> provenance_;
  std::uint64_t first_ = 0;
  std::uint64_t frames_ = 0;
};

}  // namespace framewire
