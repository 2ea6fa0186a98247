#include <fmt/core.h>

#include <exception>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/limits.h"
#include "stages/formats/tiff.h"
#include "stages/formats/tiff/libtiff.h"

namespace framewire {
namespace {

constexpr std::uint64_t kClassicLimit = 4 * kGiB - kMiB;
constexpr std::uint64_t kBytesPerDirectory = 256;

/// libtiff writes through the OutputFile, so that a torn page can be undone like any other write.
class TiffWriter final : public ArrayWriter {
 public:
  TiffWriter(OutputFile& file, FrameFormat format, bool big) : file_(file), format_(std::move(format)) {
    capture_tiff_errors();
    const char* anew = big ? "w8" : "w";
    tiff_.reset(TIFFClientOpen(file.path().c_str(), file.size() > 0 ? "a" : anew, this, &read, &write, &seek,
                               &close, &size, nullptr, nullptr));
    if (!tiff_) fail();
  }

  ~TiffWriter() override {
    // libtiff would flush a half-written page.
    detached_ = true;
    tiff_.reset();
  }

  void append(const std::byte* frame) override {
    const std::size_t page_bytes = format_.bytes() / format_.planes();
    for (std::size_t plane = 0; plane < format_.planes(); ++plane) {
      TIFF* tiff = tiff_.get();
      TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, static_cast<std::uint32_t>(format_.columns()));
      TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, static_cast<std::uint32_t>(format_.rows()));
      TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, static_cast<std::uint32_t>(format_.rows()));
      TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, 1);
      TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, static_cast<int>(size_of(format_.dtype) * 8));
      TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, tiff_sample_format(format_.dtype).value_or(SAMPLEFORMAT_VOID));
      TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
      TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
      // A raw strip is only read, though the parameter is not const.
      auto* page = const_cast<std::byte*>(frame + plane * page_bytes);
      if (TIFFWriteRawStrip(tiff, 0, page, static_cast<tmsize_t>(page_bytes)) < 0 ||
          TIFFWriteDirectory(tiff) == 0)
        fail();
    }
  }

 private:
  [[noreturn]] void fail() const {
    if (error_) std::rethrow_exception(error_);
    throw RunError(fmt::format("cannot write '{}': {}", file_.path().string(), take_tiff_error()));
  }

  /// Keeps exceptions from crossing libtiff's C frames.
  template <class Transfer>
  static tmsize_t transfer(thandle_t handle, Transfer move) {
    auto& self = *static_cast<TiffWriter*>(handle);
    if (self.detached_ || self.error_) return -1;
    try {
      const std::size_t bytes = move(self.file_, self.position_);
      self.position_ += bytes;
      return static_cast<tmsize_t>(bytes);
    } catch (const std::exception&) {
      self.error_ = std::current_exception();
      return -1;
    }
  }

  static tmsize_t read(thandle_t handle, void* data, tmsize_t bytes) {
    return transfer(handle, [&](OutputFile& file, std::uint64_t at) {
      return file.read_at(at, {static_cast<std::byte*>(data), static_cast<std::size_t>(bytes)});
    });
  }

  static tmsize_t write(thandle_t handle, void* data, tmsize_t bytes) {
    return transfer(handle, [&](OutputFile& file, std::uint64_t at) {
      file.write_at(at, {static_cast<const std::byte*>(data), static_cast<std::size_t>(bytes)});
      return static_cast<std::size_t>(bytes);
    });
  }

  static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    auto& self = *static_cast<TiffWriter*>(handle);
    if (whence == SEEK_CUR) offset += self.position_;
    if (whence == SEEK_END) offset += self.file_.size();
    return self.position_ = offset;
  }

  static toff_t size(thandle_t handle) { return static_cast<TiffWriter*>(handle)->file_.size(); }
  static int close(thandle_t /*handle*/) { return 0; }

  OutputFile& file_;
  FrameFormat format_;
  std::uint64_t position_ = 0;
  bool detached_ = false;
  std::exception_ptr error_;
  TiffHandle tiff_{nullptr, TIFFCleanup};
};

}  // namespace

void check_tiff_can_hold(const FrameFormat& format) {
  if (!tiff_sample_format(format.dtype)) {
    throw InputError(fmt::format("TIFF cannot hold {} elements; write .npy or .raw", name_of(format.dtype)));
  }
}

WholeFrames whole_tiff_frames(OutputFile& file, const FrameFormat& format, std::uint64_t limit) {
  // libtiff cannot drop pages. It writes each page's pixels, and then a directory that holds all its values.
  const auto number_at = [&](std::uint64_t offset, std::size_t bytes) {
    std::uint64_t number = 0;
    if (offset < file.size())
      file.read_at(offset, std::as_writable_bytes(std::span(&number, 1)).first(bytes));
    return number;
  };
  const bool big = number_at(2, 2) == TIFF_VERSION_BIG;
  const std::size_t count_bytes = big ? 8 : 2;
  const std::size_t entry_bytes = big ? 20 : 12;
  const std::size_t link_bytes = big ? 8 : 4;
  WholeFrames whole;
  std::uint64_t link = link_bytes;
  for (std::uint64_t page = 1; whole.count < limit; ++page) {
    const std::uint64_t directory = number_at(link, link_bytes);
    const std::uint64_t entries = number_at(directory, count_bytes);
    if (directory <= link || entries == 0 || entries > UINT16_MAX) break;
    link = directory + count_bytes + entries * entry_bytes;
    if (link + link_bytes > file.size()) break;
    if (page % format.planes() == 0) whole = {whole.count + 1, link + link_bytes};
  }
  return whole;
}

void end_tiff(OutputFile& file) {
  std::uint16_t version = 0;
  file.read_at(2, std::as_writable_bytes(std::span(&version, 1)));
  const std::vector<std::byte> no_link(version == TIFF_VERSION_BIG ? 8 : 4);
  file.write_at(file.size() - no_link.size(), no_link);
}

std::unique_ptr<ArrayWriter> write_tiff(OutputFile& file, const FrameFormat& format,
                                        std::optional<std::uint64_t> frames) {
  const bool small =
      frames && *frames <= kClassicLimit / (format.bytes() + format.planes() * kBytesPerDirectory);
  return std::make_unique<TiffWriter>(file, format, !small);
}

}  // namespace framewire
