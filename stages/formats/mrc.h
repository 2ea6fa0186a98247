#pragma once

#include "stages/formats/array_io.h"

namespace framewire {

/// The sections of an MRC2014 or CCP4 file, as they are stored.
std::unique_ptr<ArrayReader> read_mrc(InputFile file);

}  // namespace framewire
