#pragma once

#include "stages/formats/array_io.h"
#include "stages/formats/hdf5/library.h"

namespace framewire::nexus {

/// Where frames are among all that a detector took, by which their angles are found.
struct PlaceInScan {
  /// Nothing if it cannot be told.
  std::optional<std::uint64_t> first;
  /// How many it was set to take.
  std::optional<std::uint64_t> planned;
};

/// Adds to `frames` what an NXmx, NXtomo or DECTRIS master file says of how the group `detector` took them.
/// What cannot be expressed or understood is left out with a warning.
void describe_experiment(hid_t file, const std::string& detector, const PlaceInScan& place,
                         ArrayFacts& frames);

}  // namespace framewire::nexus
