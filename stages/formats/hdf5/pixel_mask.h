#pragma once

#include "framewire/invalid_pixels.h"
#include "stages/formats/array_io.h"
#include "stages/formats/hdf5/library.h"

namespace framewire::hdf5 {

/// Adds the pixels that the NeXus mask `name` rules out to `mask`. Where each frame has its own, those are
/// the pixels that any rules out. Throws an InputError if it cannot be read, or does not fit `frames`.
void add_pixel_mask(hid_t file, const std::string& name, const ArrayFacts& frames, PixelMask& mask);

}  // namespace framewire::hdf5
