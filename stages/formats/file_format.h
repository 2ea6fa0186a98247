#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace framewire {

enum class FileFormat : std::uint8_t { raw, npy, tiff, hdf5, mrc, sigmf, cbf, edf, wav };

/// For an extension in lower case, with its dot. Any that is not known is raw.
FileFormat format_of_extension(const std::string& extension);

/// The format of a file that is to be read. This also knows the names that are never written, as .edf.gz.
FileFormat format_named_by(const std::filesystem::path& path);

}  // namespace framewire
