#pragma once

#include <optional>

#include "stages/formats/hdf5/library.h"

namespace framewire::hdf5 {

/// The group of the detector whose frames the dataset `name` holds. Nothing for its mask, its flat field or
/// what was made from its frames.
std::optional<std::string> find_detector(hid_t file, const std::string& name);

}  // namespace framewire::hdf5
