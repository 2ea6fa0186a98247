// Arrays whose bytes lie in a file as they do in memory.
#pragma once

#include "stages/formats/array_io.h"

namespace framewire {

/// A warning if a frame or more would fit in what follows the array at `offset`. Else empty.
std::string undeclared_frames(const InputFile& file, std::uint64_t offset, DType dtype, const Shape& shape);

/// As read_contiguous(), but a file that ends early gives less of the first axis, and a shortfall. One that
/// goes on gives that warning.
std::unique_ptr<ArrayReader> read_what_is_whole(InputFile file, std::uint64_t offset, DType dtype,
                                                Shape shape, bool big_endian = false);

/// As many frames as follow `offset`, each after `frame_header` bytes. Bytes left over are a shortfall.
std::unique_ptr<ArrayReader> read_raw(InputFile file, const FrameFormat& format, std::uint64_t offset,
                                      std::uint64_t frame_header);

}  // namespace framewire
