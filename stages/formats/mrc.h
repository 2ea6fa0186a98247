#pragma once

#include "stages/formats/array_io.h"

namespace framewire {

/// The sections of an MRC2014 or CCP4 file, as they are stored.
std::unique_ptr<ArrayReader> read_mrc(InputFile file);

/// Whether it has the word that marks MRC files since the year 2000.
bool has_mrc_stamp(const std::filesystem::path& path);

}  // namespace framewire
