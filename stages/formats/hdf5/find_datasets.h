#pragma once

#include <vector>

#include "stages/formats/hdf5/library.h"

namespace framewire::hdf5 {

/// The absolute names of the datasets that the key `dataset` stands for: one, unless it has wildcards
/// or leads to a series.
/// Throws with a list of the candidates if there is none, or no telling which.
std::vector<std::string> find_datasets(hid_t file, const std::string& wanted);

}  // namespace framewire::hdf5
