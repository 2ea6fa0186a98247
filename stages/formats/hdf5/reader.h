// One dataset as an array.
#pragma once

#include "stages/formats/array_io.h"
#include "stages/formats/hdf5/library.h"
#include "stages/formats/input_watch.h"

namespace framewire::hdf5 {

/// Needs the Lock, which the reader then takes for itself.
std::unique_ptr<ArrayReader> read_dataset(Id file, const std::string& name, bool fills_unwritten,
                                          const std::shared_ptr<InputWatch>& watch = nullptr);

}  // namespace framewire::hdf5
