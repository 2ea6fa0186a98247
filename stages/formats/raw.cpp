#include "stages/formats/raw.h"

#include <fmt/core.h>

#include <algorithm>

#include "stages/formats/fetch.h"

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

  bool locate(Range bytes, Fetch& fetch) override {
    fetch.add_stored(file_, {start_ + bytes.first, bytes.count},
                     big_endian_ ? std::optional(dtype) : std::nullopt);
    return true;
  }

 private:
  InputFile file_;
  std::uint64_t start_;
  bool big_endian_;
};

class HeadedFrameReader final : public ArrayReader {
 public:
  HeadedFrameReader(InputFile file, std::uint64_t first, std::uint64_t stride)
      : file_(std::move(file)), first_(first), stride_(stride) {}

  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    for (std::size_t at = 0; at < bytes.size(); at += granule_bytes)
      file_.read(first_ + (offset + at) / granule_bytes * stride_, bytes.subspan(at, granule_bytes));
  }

  bool locate(Range bytes, Fetch& fetch) override {
    for (std::uint64_t at = bytes.first; at < bytes.end(); at += granule_bytes)
      fetch.add_stored(file_, {first_ + at / granule_bytes * stride_, granule_bytes});
    return true;
  }

 private:
  InputFile file_;
  std::uint64_t first_;
  std::uint64_t stride_;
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

std::string undeclared_frames(const InputFile& file, std::uint64_t offset, DType dtype, const Shape& shape) {
  const ArrayFacts declared{.dtype = dtype, .shape = shape};
  if (declared.lacks_frames() || declared.bytes() >= file.rest(offset)) return {};
  const std::uint64_t more =
      (file.rest(offset) - declared.bytes()) / size_of(dtype) / element_count(declared.usual_frame());
  if (more == 0) return {};
  return fmt::format(
      "goes on after the frames that its header counts, with enough for {} more, which are not read; if they "
      "are frames, correct the count or save them all as one array",
      more);
}

std::unique_ptr<ArrayReader> read_what_is_whole(InputFile file, std::uint64_t offset, DType dtype,
                                                Shape shape, bool big_endian) {
  const ArrayFacts declared{.dtype = dtype, .shape = shape};
  if (shape.empty() || declared.bytes() <= file.rest(offset)) {
    std::string warning = undeclared_frames(file, offset, dtype, shape);
    auto reader = read_contiguous(std::move(file), offset, dtype, std::move(shape), big_endian);
    reader->warning = std::move(warning);
    return reader;
  }
  const FileCutShort cut(file.path(), fmt::format("its header promises {}, and only {} bytes follow",
                                                  to_string({shape, dtype}), file.rest(offset)));
  shape[0] = 1;
  shape[0] = file.rest(offset) / element_count({element_count(shape), size_of(dtype)});
  auto reader = read_contiguous(std::move(file), offset, dtype, std::move(shape), big_endian);
  // Part of an image is no smaller image.
  if (declared.shape.size() <= 2) reader->stated_frame = declared.shape;
  reader->shortfall = cut.what();
  return reader;
}

std::unique_ptr<ArrayReader> read_raw(InputFile file, const FrameFormat& format, std::uint64_t offset,
                                      std::uint64_t frame_header) {
  file.require(offset, 0);
  const std::uint64_t bytes = file.rest(offset);
  const std::uint64_t stride = frame_header + format.bytes();
  std::string shortfall;
  if (bytes % stride != 0) {
    shortfall = fmt::format(
        "'{}' is no whole number of frames: its {} bytes are {} frames of {} ({} bytes each) and {} bytes "
        "over; check 'shape', 'dtype', 'offset' and 'frame_header'",
        file.path().string(), bytes, bytes / stride, to_string(format), stride, bytes % stride);
  }
  const Shape shape{bytes / stride * format.elements()};
  std::unique_ptr<ArrayReader> reader;
  if (frame_header == 0) {
    reader = read_contiguous(std::move(file), offset, format.dtype, shape);
  } else {
    reader = std::make_unique<HeadedFrameReader>(std::move(file), offset + frame_header, stride);
    reader->dtype = format.dtype;
    reader->shape = shape;
    reader->granule_bytes = format.bytes();
  }
  reader->shortfall = std::move(shortfall);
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
