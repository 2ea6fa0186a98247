#pragma once

#include <optional>
#include <vector>

#include "stages/formats/hdf5/library.h"

namespace framewire::hdf5 {

/// A group that does not state its class is known by its usual name, which is that without the NX.
bool has_class(hid_t file, const std::string& name, std::string_view nexus_class);
/// Their absolute names.
std::vector<std::string> groups_in(hid_t file, const std::string& parent, std::string_view nexus_class);

/// The group of the detector whose frames the dataset `name` holds. Nothing for its mask, its flat field or
/// what was made from its frames.
std::optional<std::string> find_detector(hid_t file, const std::string& name);

}  // namespace framewire::hdf5
