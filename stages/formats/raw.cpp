#include <algorithm>
#include <limits>

#include "stages/formats/array_io.h"

namespace framewire {
namespace {

class ContiguousReader final : public ArrayReader {
 public:
  ContiguousReader(InputFile file, std::uint64_t start, bool big_endian)
      : file_(std::move(file)), start_(start), big_endian_(big_endian) {}

  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    file_.read(start_ + offset, bytes);
    if (!big_endian_) return;
    const std::size_t size = traits_of(dtype).component_bytes;
    for (std::size_t at = 0; at < bytes.size(); at += size) std::ranges::reverse(bytes.subspan(at, size));
  }

 private:
  InputFile file_;
  std::uint64_t start_;
  bool big_endian_;
};

class RawWriter final : public ArrayWriter {
 public:
  RawWriter(OutputFile& file, std::size_t frame_bytes) : file_(file), frame_bytes_(frame_bytes) {}
  void append(const std::byte* frame) override { file_.append(std::span(frame, frame_bytes_)); }

 private:
  OutputFile& file_;
  std::size_t frame_bytes_;
};

}  // namespace

std::unique_ptr<ArrayReader> read_contiguous(InputFile file, std::uint64_t offset, DType dtype, Shape shape,
                                             bool big_endian) {
  std::uint64_t bytes = 0;
  if (__builtin_mul_overflow(element_count(shape), size_of(dtype), &bytes))
    bytes = std::numeric_limits<std::uint64_t>::max();
  file.require(offset, bytes);
  auto reader = std::make_unique<ContiguousReader>(std::move(file), offset, big_endian);
  reader->dtype = dtype;
  reader->shape = std::move(shape);
  reader->granule_bytes = size_of(dtype);
  return reader;
}

std::unique_ptr<ArrayWriter> write_raw(OutputFile& file, const FrameFormat& format) {
  return std::make_unique<RawWriter>(file, format.bytes());
}

}  // namespace framewire
