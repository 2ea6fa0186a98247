#pragma once

#include "stages/diffraction/bin_matrix.h"
#include "stages/diffraction/binning.h"

namespace framewire::diffraction {

struct BuiltMatrix {
  /// With no frame yet.
  BinMatrix matrix;
  /// What that points into.
  std::vector<Buffer> buffers{};
};

/// About what build_matrix() allocates, from a sample of pixels. Both throw an InputError if that is over the
/// limit.
std::size_t estimate_matrix_bytes(const Binning& binning);
/// `mask` is of one plane, or empty.
BuiltMatrix build_matrix(const Binning& binning, const FrameFormat& input, const PixelMask& mask,
                         Device& device);

}  // namespace framewire::diffraction
