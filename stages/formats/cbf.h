#pragma once

#include "stages/formats/array_io.h"

namespace framewire {

/// The images of a CBF file: byte-offset or uncompressed.
std::unique_ptr<ArrayReader> read_cbf(InputFile file);

}  // namespace framewire
