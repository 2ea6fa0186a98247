#pragma once

#include "stages/formats/array_io.h"

namespace framewire {

/// Of the file that is being recorded at `path`, or of a new one.
std::size_t written_npy_header_bytes(const std::filesystem::path& path, const FrameFormat& format);

std::unique_ptr<ArrayReader> read_npy(InputFile file);
/// Frames lie on the first axis. NumPy has no complex integers, so those are records of `re` and `im`.
std::unique_ptr<ArrayWriter> write_npy(OutputFile& file, const FrameFormat& format);

}  // namespace framewire
