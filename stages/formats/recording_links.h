// A recording that is named by a symbolic link. Its status and lists belong beside the link's target.
#pragma once

#include <filesystem>
#include <vector>

namespace framewire {

/// `path`, and each name that it leads to in turn. The last may not exist.
std::vector<std::filesystem::path> link_chain(const std::filesystem::path& path);

/// The name after which the status and lists of `recording` are named, or are to be.
std::filesystem::path recorded_name(const std::filesystem::path& recording);

/// Removes the status and lists of every name that `file` leads to.
void remove_status_and_lists(const std::filesystem::path& file);

}  // namespace framewire
