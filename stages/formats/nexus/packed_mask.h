#pragma once

#include "framewire/invalid_pixels.h"
#include "stages/formats/hdf5/library.h"

namespace framewire::nexus {

/// A stream's mask as NeXus has it, with 32 bits for each pixel. It is compressed once for all of a
/// recording's files, and with gzip, which every reader has.
class PackedMask {
 public:
  PackedMask(const PixelMask& mask, const FrameFormat& format);

  void write(const hdf5::Id& file, const char* name) const;

 private:
  Shape shape_;
  std::uint64_t rows_in_chunk_;
  /// Those of each plane in turn.
  std::vector<std::vector<unsigned char>> chunks_;
};

}  // namespace framewire::nexus
