// The files of a glob, when some are HDF5.
#pragma once

#include "stages/formats/hdf5/sources.h"

namespace framewire::hdf5 {

/// Puts a file that takes its frames from others of `matched` in their place. Throws if that would lose
/// frames or repeat them, or if they have no one place.
std::vector<Sources> each_frame_once(std::vector<Sources> matched);

/// Throws if a dataset that was taken for want of another is not named like those of the other files.
void check_like_names(const std::vector<Sources>& matched);

}  // namespace framewire::hdf5
