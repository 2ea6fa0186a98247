#pragma once

#include <optional>

#include "pipeline/step/options.h"
#include "stages/formats/array_io.h"
#include "stages/formats/axis_order.h"
#include "stages/formats/frame_file_spec.h"

namespace framewire {

/// The frames of a file in any format that we read. Opening checks all that can be checked without
/// reading pixels.
class FrameFile {
 public:
  explicit FrameFile(const FrameFileSpec& spec);

  const FrameFormat& format() const { return order_.format(); }
  std::uint64_t frames() const { return frames_; }
  /// What the file says of its frames, such as their sample rate.
  const TextMap& attributes() const { return array_->attributes; }
  void read(std::uint64_t index, std::byte* frame);

 private:
  std::unique_ptr<ArrayReader> array_;
  AxisOrder order_;
  std::uint64_t first_ = 0;
  std::uint64_t frames_ = 0;
};

}  // namespace framewire
