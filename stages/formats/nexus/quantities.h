// Numbers with units, as NeXus keeps them. Errors are InputErrors that read on from a file's name.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "stages/formats/hdf5/library.h"

namespace framewire::nexus {

using hdf5::Id;

/// Of one dataset.
inline constexpr std::int64_t kMostNumbers = 1 << 24;

/// How many of `to` one of `from` is. Nothing unless both are lengths, angles, times or energies.
std::optional<double> ratio_of_units(std::string_view from, std::string_view to);

/// Reads all of a dataset, as `type`, into memory that has room for it.
void read_whole(const Id& dataset, hid_t type, void* to);
/// Empty unless it is a dataset of numbers.
std::vector<double> numbers_in(const Id& dataset);
/// Empty unless it has such an attribute, with a few numbers.
std::vector<double> attribute_numbers(const Id& object, const char* name);
/// The numbers in `unit`. `usual` is the unit of a dataset that states none, if that can be known.
std::vector<double> measured(const Id& dataset, const char* unit, const char* usual = "");

bool is_steady(std::span<const double> values);
/// The one value that all of measured() have. Nothing if there are none.
std::optional<double> steady_value(const Id& dataset, const char* unit, const char* usual = "");

}  // namespace framewire::nexus
