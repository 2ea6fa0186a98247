#pragma once

#include "stages/formats/array_io.h"

namespace framewire {

/// The samples of a WAV or RF64 file. Two channels are I and Q.
std::unique_ptr<ArrayReader> read_wav(InputFile file);

}  // namespace framewire
