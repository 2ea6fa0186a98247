#include <algorithm>

#include "stages/formats/array_io.h"

namespace framewire {
namespace {

class ContiguousReader final : public ArrayReader {
 public:
  ContiguousReader(InputFile file, std::uint64_t start, bool big_endian)
      : file_(std::move(file)), start_(start), big_endian_(big_endian) {}

  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    file_.read(start_ + offset, bytes);
    if (big_endian_) swap_byte_order(bytes, dtype);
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
  file.require(offset, element_count({element_count(shape), size_of(dtype)}));
  auto reader = std::make_unique<ContiguousReader>(std::move(file), offset, big_endian);
  reader->dtype = dtype;
  reader->shape = std::move(shape);
  reader->granule_bytes = size_of(dtype);
  return reader;
}

WholeFrames whole_frames_after(std::uint64_t header_bytes, const OutputFile& file, const FrameFormat& format,
                               std::uint64_t limit) {
  const std::uint64_t count =
      std::min(limit, (file.size() - std::min(file.size(), header_bytes)) / format.bytes());
  return {count, count == 0 ? 0 : header_bytes + count * format.bytes()};
}

std::unique_ptr<ArrayWriter> write_raw(OutputFile& file, const FrameFormat& format) {
  return std::make_unique<RawWriter>(file, format.bytes());
}

}  // namespace framewire
