#pragma once

#include "stages/detectors/dectris/message.h"

namespace framewire::dectris {

/// Makes a series' images into frames of one format. One channel of bslz4 stays compressed.
class FrameMaker {
 public:
  /// For images whose channels include ones like `planes`, which are the frame's in that order.
  FrameMaker(std::vector<Pixels> planes, bool checks_blocks);

  const FrameFormat& format() const { return format_; }
  /// They have no bytes.
  const std::vector<Pixels>& planes() const { return planes_; }

  /// Returns the frame's length, or throws an InputError if the image is damaged or of another kind.
  std::size_t fill(const Image& image, std::byte* slot);

 private:
  std::size_t fill_compressed(const Pixels& pixels, std::byte* slot);

  std::vector<Pixels> planes_;
  FrameFormat format_;
  bool checks_blocks_;
  /// For an image that is not packed as the stream is.
  std::vector<std::byte> plain_;
};

}  // namespace framewire::dectris
