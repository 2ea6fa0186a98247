// What each file format provides.
#pragma once

#include <memory>
#include <span>

#include "pipeline/frame/format.h"
#include "stages/formats/input_file.h"
#include "stages/formats/output_file.h"

namespace framewire {

/// A file's data as one array, in C order and little-endian.
class ArrayReader {
 public:
  virtual ~ArrayReader() = default;
  /// Offset and size are multiples of `granule_bytes`.
  virtual void read(std::uint64_t offset, std::span<std::byte> bytes) = 0;

  DType dtype = DType::u8;
  Shape shape;
  std::size_t granule_bytes = 1;
};

/// For an array that lies in one piece from `offset` on. Throws if the file is too short.
std::unique_ptr<ArrayReader> read_contiguous(InputFile file, std::uint64_t offset, DType dtype, Shape shape,
                                             bool big_endian = false);

/// Lays frames out in an OutputFile, which its owner flushes and closes.
class ArrayWriter {
 public:
  virtual ~ArrayWriter() = default;
  virtual void append(const std::byte* frame) = 0;
  /// Makes the file whole as it stands.
  virtual void complete() {}
};

std::unique_ptr<ArrayWriter> write_raw(OutputFile& file, const FrameFormat& format);

}  // namespace framewire
