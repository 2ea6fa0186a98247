// Globs and folders.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace framewire {

bool has_wildcards(std::string_view text);

/// Before the extension of a recording that is to replace another, with 8 hexadecimal digits after it.
inline constexpr std::string_view kUnfinishedMark = ".unfinished-";
inline constexpr std::size_t kUnfinishedTagLength = 8;

/// The order in which people number things: 2 comes before 10, run.tif before run-1.tif,
/// and case only breaks ties.
bool naturally_before(std::string_view one, std::string_view other);

/// The files that a glob matches or the images in a folder, in natural order. Any other path stands for
/// itself. With `ome_sets`, one file stands for each OME-TIFF set. Throws an InputError if there are none.
std::vector<std::filesystem::path> files_named_by(const std::filesystem::path& path, bool ome_sets = true);

}  // namespace framewire
