#pragma once

#include "stages/formats/array_io.h"

namespace framewire {

/// Room for any shape, so that the count can grow in place.
inline constexpr std::size_t kWrittenNpyHeaderBytes = 192;

std::unique_ptr<ArrayReader> read_npy(InputFile file);
/// Frames lie on the first axis. NumPy has no complex integers, so those are records of `re` and `im`.
std::unique_ptr<ArrayWriter> write_npy(OutputFile& file, const FrameFormat& format);

}  // namespace framewire
