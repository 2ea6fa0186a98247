#pragma once

#include <optional>
#include <string_view>

#include "framewire/format.h"

namespace framewire::camera {

/// How a GenICam pixel format lies in a frame. Packed and colour formats are bytes.
struct PixelLayout {
  std::uint32_t bits = 8;
  DType dtype = DType::u8;

  /// For the Mono and Bayer formats, whose names tell it.
  static std::optional<PixelLayout> named(std::string_view pixel_format);

  /// One long row, if the image's rows do not end on whole bytes.
  FrameFormat frame_of(std::uint64_t rows, std::uint64_t columns) const;
};

}  // namespace framewire::camera
