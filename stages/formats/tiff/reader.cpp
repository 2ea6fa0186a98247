#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "pipeline/core/error.h"
#include "pipeline/core/limits.h"
#include "pipeline/core/text.h"
#include "stages/formats/tiff.h"
#include "stages/formats/tiff/input.h"

namespace framewire {
namespace {

template <class T>
T field(TIFF* tiff, std::uint32_t tag) {
  T value{};
  TIFFGetFieldDefaulted(tiff, tag, &value);
  return value;
}

constexpr std::size_t kPagesPerHandle = 1 << 12;

class TiffReader final : public ArrayReader {
 public:
  explicit TiffReader(InputFile input) : path_(input.path()), tiff_(std::move(input)) {
    if (!tiff_.open()) throw_damaged("is not a TIFF file, or is truncated");
    const InputFile& file = tiff_.file();
    do {
      if ((field<std::uint32_t>(tiff_.get(), TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) == 0)
        add_page(file);
    } while (next_directory(file));
    if (pages_.empty()) throw_bad_file(path_, "holds only thumbnails");
    dtype = page_.dtype;
    shape = {pages_.size(), page_.rows(), page_.columns()};
    granule_bytes = page_.bytes();
  }

  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    for (std::size_t at = 0; at < bytes.size(); at += granule_bytes) {
      select_page((offset + at) / granule_bytes);
      const auto page = bytes.subspan(at, granule_bytes);
      TIFFIsTiled(tiff_.get()) != 0 ? read_tiles(page) : read_strips(page);
    }
  }

  /// ImageJ saves a stack of over 4 GiB as one page, with the other images following it unlisted.
  std::unique_ptr<ArrayReader> as_imagej_stack() {
    select_page(0);
    const char* description = field<const char*>(tiff_.get(), TIFFTAG_IMAGEDESCRIPTION);
    if (pages_.size() != 1 || description == nullptr ||
        !std::string_view(description).starts_with("ImageJ=") ||
        field<std::uint16_t>(tiff_.get(), TIFFTAG_COMPRESSION) != COMPRESSION_NONE) {
      return nullptr;
    }
    constexpr std::string_view kCount = "images=";
    for (const std::string& line : split(description, '\n')) {
      const auto images = line.starts_with(kCount) ? parse_integer(line.substr(kCount.size())) : std::nullopt;
      if (!images || *images <= 1) continue;
      return read_contiguous(std::move(tiff_.file()), TIFFGetStrileOffset(tiff_.get(), 0), dtype,
                             {static_cast<std::uint64_t>(*images), page_.rows(), page_.columns()},
                             TIFFIsBigEndian(tiff_.get()) != 0);
    }
    return nullptr;
  }

 private:
  [[noreturn]] void throw_damaged(const std::string& what) const {
    throw_bad_file(path_, fmt::format("{} (libtiff: {}); copy or export it again", what, take_tiff_error()));
  }

  bool next_directory(const InputFile& file) {
    if (TIFFLastDirectory(tiff_.get()) != 0) return false;
    if (++directories_ % kPagesPerHandle == 0) {
      // Directories that link in a long circle would escape libtiff's own check.
      constexpr std::uint64_t kLeastDirectoryBytes = 30;
      if (directories_ > file.size() / kLeastDirectoryBytes ||
          !tiff_.open_at(TIFFCurrentDirOffset(tiff_.get())))
        throw_damaged(fmt::format("is damaged after page {}", pages_.size()));
    }
    if (TIFFReadDirectory(tiff_.get()) == 0)
      throw_damaged(fmt::format("is truncated or damaged after page {}", pages_.size()));
    return true;
  }

  FrameFormat current_format() const {
    TIFF* tiff = tiff_.get();
    if (const auto samples = field<std::uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL); samples != 1) {
      throw_bad_file(path_,
                     fmt::format("is a colour image, with {} channels; convert it to greyscale, or save each "
                                 "channel as a page",
                                 samples));
    }
    const auto bits = field<std::uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE);
    const auto type = dtype_of_tiff(field<std::uint16_t>(tiff, TIFFTAG_SAMPLEFORMAT), bits);
    if (!type)
      throw_bad_file(path_,
                     fmt::format("has {}-bit samples of no known type; save it with 8, 16 or 32 bits", bits));
    if (const auto scheme = field<std::uint16_t>(tiff, TIFFTAG_COMPRESSION);
        TIFFIsCODECConfigured(scheme) == 0) {
      throw_bad_file(
          path_,
          fmt::format("uses compression {}, which this libtiff lacks; save it with LZW or none", scheme));
    }
    return {{field<std::uint32_t>(tiff, TIFFTAG_IMAGELENGTH), field<std::uint32_t>(tiff, TIFFTAG_IMAGEWIDTH)},
            *type};
  }

  void add_page(const InputFile& file) {
    TIFF* tiff = tiff_.get();
    const FrameFormat format = current_format();
    format.validate();
    if (pages_.empty()) page_ = format;
    if (format != page_) {
      throw_bad_file(path_,
                     fmt::format("has pages that differ: page 1 is {} and page {} is {}; save them apart",
                                 to_string(page_), pages_.size() + 1, to_string(format)));
    }
    const std::uint32_t pieces = TIFFIsTiled(tiff) != 0 ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
    for (std::uint32_t piece = 0; piece < pieces; ++piece) {
      file.require(TIFFGetStrileOffset(tiff, piece), TIFFGetStrileByteCount(tiff, piece));
    }
    // libtiff shortens a byte count that runs past the end of the file, so that proves too little.
    if (field<std::uint16_t>(tiff, TIFFTAG_COMPRESSION) == COMPRESSION_NONE && pieces > 0 &&
        TIFFIsTiled(tiff) == 0) {
      const std::uint64_t before_last =
          std::min<std::uint64_t>((pieces - 1) * TIFFStripSize64(tiff), format.bytes());
      file.require(TIFFGetStrileOffset(tiff, pieces - 1), format.bytes() - before_last);
    }
    pages_.push_back(TIFFCurrentDirOffset(tiff));
  }

  void select_page(std::size_t page) {
    if (!tiff_.open_at(pages_[page]) || current_format() != page_) {
      throw_damaged(fmt::format("is damaged at page {}", page + 1));
    }
  }

  void read_strips(std::span<std::byte> page) {
    for (std::uint32_t strip = 0; !page.empty(); ++strip) {
      const tmsize_t bytes =
          TIFFReadEncodedStrip(tiff_.get(), strip, page.data(), static_cast<tmsize_t>(page.size()));
      if (bytes <= 0) throw_damaged("has damaged pixel data");
      page = page.subspan(static_cast<std::size_t>(bytes));
    }
  }

  void read_tiles(std::span<std::byte> page) {
    const auto tile_columns = field<std::uint32_t>(tiff_.get(), TIFFTAG_TILEWIDTH);
    const auto tile_rows = field<std::uint32_t>(tiff_.get(), TIFFTAG_TILELENGTH);
    const FrameFormat tile_format{{tile_rows, tile_columns}, dtype};
    tile_format.validate();
    tile_.resize(tile_format.bytes());
    const std::size_t pixel = size_of(dtype);
    for (std::uint32_t top = 0; top < page_.rows(); top += tile_rows) {
      for (std::uint32_t left = 0; left < page_.columns(); left += tile_columns) {
        const std::uint32_t tile = TIFFComputeTile(tiff_.get(), left, top, 0, 0);
        if (TIFFReadEncodedTile(tiff_.get(), tile, tile_.data(), static_cast<tmsize_t>(tile_.size())) < 0) {
          throw_damaged("has damaged pixel data");
        }
        const std::size_t row_bytes = std::min<std::size_t>(tile_columns, page_.columns() - left) * pixel;
        for (std::size_t row = 0; row < std::min<std::size_t>(tile_rows, page_.rows() - top); ++row) {
          std::memcpy(&page[((top + row) * page_.columns() + left) * pixel],
                      &tile_[row * tile_columns * pixel], row_bytes);
        }
      }
    }
  }

  std::filesystem::path path_;
  TiffInput tiff_;
  FrameFormat page_;
  /// Where each page's directory is.
  std::vector<std::uint64_t> pages_;
  std::uint64_t directories_ = 0;
  std::vector<std::byte> tile_;
};

}  // namespace

std::unique_ptr<ArrayReader> read_tiff(InputFile file) {
  auto reader = std::make_unique<TiffReader>(std::move(file));
  if (auto stack = reader->as_imagej_stack()) return stack;
  return reader;
}

}  // namespace framewire
