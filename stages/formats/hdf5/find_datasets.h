#pragma once

#include <vector>

#include "stages/formats/hdf5/library.h"

namespace framewire::hdf5 {

struct FoundDatasets {
  /// Absolute.
  std::vector<std::string> names;
  /// As in Sources.
  bool is_guess = false;
};

/// The datasets that the key `dataset` stands for: one, unless it has wildcards
/// or leads to a series.
/// Throws with a list of the candidates if there is none, or no telling which.
FoundDatasets find_datasets(hid_t file, const std::string& wanted);

}  // namespace framewire::hdf5
