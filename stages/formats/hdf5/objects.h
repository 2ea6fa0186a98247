// The groups, datasets and links of an open file, by their absolute names.
#pragma once

#include <optional>
#include <vector>

#include "stages/formats/hdf5/library.h"

namespace framewire::hdf5 {

std::string name_in(const std::string& group, const std::string& member);

/// Empty if there is no such name. Throws if a link on the way leads nowhere. Adds the files that are passed
/// to `files`, if given.
Id find_object(hid_t file, const std::string& name, std::vector<std::filesystem::path>* files = nullptr);

bool is_dataset(const Id& object);
/// In natural order.
std::vector<std::string> members_of(hid_t group);
/// An attribute that is one text or one whole number.
std::optional<std::string> attribute_text(hid_t object, const char* name);
/// Where its header is in its file.
std::uint64_t address_of(hid_t object);

/// Empty unless it is one string.
std::string dataset_text(hid_t dataset);

/// Looks where the library does, after `folders`. But a bare name is not looked for in the working folder,
/// where it may be another scan's.
std::optional<std::filesystem::path> locate_linked_file(const std::filesystem::path& owner,
                                                        std::filesystem::path name,
                                                        std::vector<std::string> folders = {});

}  // namespace framewire::hdf5
