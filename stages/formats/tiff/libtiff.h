// What reading and writing through libtiff share.
#pragma once

#include <tiffio.h>

#include <memory>
#include <optional>
#include <string>

#include "framewire/dtype.h"

namespace framewire {

using TiffHandle = std::unique_ptr<TIFF, decltype(&TIFFCleanup)>;

/// Keeps libtiff from printing. Call before opening a file.
void capture_tiff_errors();
/// Returns and forgets the first error that libtiff has raised on this thread since the last call.
std::string take_tiff_error();

std::optional<std::uint16_t> tiff_sample_format(DType dtype);
std::optional<DType> dtype_of_tiff(std::uint16_t sample_format, std::uint16_t bits);

}  // namespace framewire
