#pragma once

#include "stages/formats/array_io.h"

namespace framewire {

/// The frames of a file in the ESRF Data Format.
std::unique_ptr<ArrayReader> read_edf(InputFile file);

}  // namespace framewire
