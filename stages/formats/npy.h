#pragma once

#include <string_view>

#include "stages/formats/array_io.h"

namespace framewire {

struct NpyHeader {
  DType dtype = DType::u8;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

/// Reads the Python dictionary that describes the array. Throws an InputError.
NpyHeader parse_npy_header(std::string_view text);

std::unique_ptr<ArrayReader> read_npy(InputFile file);
/// Frames lie on the first axis. NumPy has no complex integers, so those are records of `re` and `im`.
std::unique_ptr<ArrayWriter> write_npy(OutputFile& file, const FrameFormat& format);

}  // namespace framewire
