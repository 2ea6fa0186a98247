// The groups, datasets and links of an open file, by their absolute names.
#pragma once

#include <optional>
#include <vector>

#include "stages/formats/hdf5/library.h"

namespace framewire::hdf5 {

std::string name_in(const std::string& group, const std::string& member);
/// The two parts of an absolute name.
std::string group_of(const std::string& name);
std::string member_of(const std::string& name);

/// Empty if there is no such name. Throws if a link on the way leads nowhere. Adds the files that are passed
/// to `files`, if given.
Id find_object(hid_t file, const std::string& name, std::vector<std::filesystem::path>* files = nullptr);
/// Also empty if a link leads nowhere.
Id find_if_readable(hid_t file, const std::string& name);

bool is_dataset(const Id& object);
bool is_group(const Id& object);
bool is_virtual(hid_t dataset);
bool is_same_object(const Id& one, const Id& other);
/// In natural order.
std::vector<std::string> members_of(hid_t group);
/// An attribute that is one text or one whole number.
std::optional<std::string> attribute_text(hid_t object, const char* name);
/// Where its header is in its file.
std::uint64_t address_of(hid_t object);

/// Empty unless it is one string.
std::string dataset_text(hid_t dataset);
/// Nothing unless it is one finite number.
std::optional<double> dataset_number(hid_t dataset);

}  // namespace framewire::hdf5
