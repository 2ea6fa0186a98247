// The datasets data_000001, data_000002 and so on, which an Eiger's master file links to.
#pragma once

#include <string>
#include <vector>

#include "stages/formats/hdf5/library.h"

namespace framewire::hdf5 {

/// Marks the dataset of an Eiger's data file, and counts from 1.
inline constexpr const char* kFirstImageAttribute = "image_nr_low";

/// Whether a member of a group is named like one of them.
bool is_numbered_data(std::string_view member);

/// The absolute names of those in `group`, in order. Some may be links that lead nowhere.
std::vector<std::string> numbered_data_in(hid_t file, const std::string& group);

/// What stands for the series in or under `group`: all of its datasets, or a virtual one that has them all.
/// Empty if there is no series.
std::vector<std::string> find_series(hid_t file, const std::string& group);

/// Whether `names` are all the frames of their group, and not some that the user has picked.
bool is_whole_series(hid_t file, const std::vector<std::string>& names);

/// The number that ends a numbered dataset's name.
std::uint64_t number_of(const std::string& name);

}  // namespace framewire::hdf5
