#pragma once

#include <cstdint>
#include <string>

namespace framewire {

enum class FileFormat : std::uint8_t { raw, npy, tiff, hdf5, mrc, sigmf };

/// For an extension in lower case, with its dot. Any that is not known is raw.
FileFormat format_of_extension(const std::string& extension);

}  // namespace framewire
