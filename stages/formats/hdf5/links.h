// Following one link, and saying why it leads nowhere.
#pragma once

#include <optional>
#include <vector>

#include "stages/formats/hdf5/library.h"

namespace framewire::hdf5 {

/// Opens the member of `group` whose absolute name is `name`, or throws. A linked file that is there but
/// cannot be read is added to `files`, if given.
Id follow_link(hid_t group, const std::string& name, std::vector<std::filesystem::path>* files);

/// For an object whose header, at `address` in the file of `neighbour`, the library has refused for `reason`.
[[noreturn]] void throw_unreadable(hid_t neighbour, std::uint64_t address, const std::string& name,
                                   const std::string& reason);

/// Looks where the library does, after `folders`. But a bare name is not looked for in the working folder,
/// where it may be another scan's.
std::optional<std::filesystem::path> locate_linked_file(const std::filesystem::path& owner,
                                                        std::filesystem::path name,
                                                        std::vector<std::string> folders = {});

}  // namespace framewire::hdf5
