#include "stages/formats/tiff/page.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "pipeline/base/core/limits.h"
#include "stages/formats/axis_order.h"
#include "stages/formats/half_float.h"
#include "stages/formats/tiff/directory.h"

namespace framewire {
namespace {

void check_is_grey(const TiffInput& input, std::uint16_t samples) {
  if (samples == 1) return;
  std::uint16_t photometric = PHOTOMETRIC_RGB;
  TIFFGetField(input.get(), TIFFTAG_PHOTOMETRIC, &photometric);
  if (photometric != PHOTOMETRIC_MINISBLACK && photometric != PHOTOMETRIC_MINISWHITE) {
    throw_bad_file(input.file().path(),
                   fmt::format("is a colour image, with {} channels; convert it to greyscale, or save each "
                               "channel as a page, as tifffile does with photometric='minisblack'",
                               samples));
  }
  std::uint16_t count = 0;
  const std::uint16_t* kinds = nullptr;
  TIFFGetField(input.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
  if (std::ranges::any_of(std::span(kinds, count), [](auto kind) { return kind != EXTRASAMPLE_UNSPECIFIED; }))
    throw_bad_file(input.file().path(), "has an alpha channel, which is no frame; save it without");
}

/// Samples of under 16 bits lie end to end, the highest bit first, in either byte order.
void unpack_samples(const std::byte* stored, unsigned bits, DType dtype, std::span<std::byte> wide) {
  const std::size_t size = size_of(dtype);
  const std::uint32_t sign = traits_of(dtype).kind == NumberKind::signed_integer ? 1U << (bits - 1) : 0;
  std::uint32_t window = 0;
  unsigned held = 0;
  for (std::size_t at = 0; at < wide.size(); at += size) {
    for (; held < bits; held += 8) window = window << 8 | std::to_integer<std::uint32_t>(*stored++);
    held -= bits;
    const std::uint32_t value = ((window >> held & ((1U << bits) - 1)) ^ sign) - sign;
    wide[at] = static_cast<std::byte>(value);
    if (size == 2) wide[at + 1] = static_cast<std::byte>(value >> 8);
  }
}

}  // namespace

TiffPage::TiffPage(const TiffInput& input) : input_(input) {
  const auto samples = input.field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
  check_is_grey(input, samples);
  (input.field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? separate_ : interleaved_) =
      samples;
  depth_ = std::max(1U, input.field<std::uint32_t>(TIFFTAG_IMAGEDEPTH));
  format_.shape = {input.field<std::uint32_t>(TIFFTAG_IMAGELENGTH),
                   input.field<std::uint32_t>(TIFFTAG_IMAGEWIDTH)};
  find_type();
  const auto scheme = input.field<std::uint16_t>(TIFFTAG_COMPRESSION);
  compressed_ = scheme != COMPRESSION_NONE;
  if (TIFFIsCODECConfigured(scheme) == 0) {
    throw_bad_file(
        input.file().path(),
        fmt::format("uses compression {}, which this libtiff lacks; save it with LZW or none", scheme));
  }
  find_pieces();
}

void TiffPage::find_type() {
  bits_ = input_.field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE);
  const auto kind = input_.field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT);
  auto type = dtype_of_tiff(kind, bits_);
  if (kind == SAMPLEFORMAT_IEEEFP && bits_ == 16) type = DType::f32;
  if (kind != SAMPLEFORMAT_COMPLEXINT && bits_ > 0 && bits_ < 16)
    type = dtype_of_tiff(kind, round_up(bits_, 8));
  if (!type) {
    throw_bad_file(input_.file().path(),
                   fmt::format("has {}-bit samples of no known type; save it with 8, 16 or 32 bits", bits_));
  }
  format_.dtype = *type;
}

void TiffPage::find_pieces() {
  tiled_ = TIFFIsTiled(input_.get()) != 0;
  const auto field = [&](std::uint32_t tag) { return input_.field<std::uint32_t>(tag); };
  piece_columns_ = tiled_ ? field(TIFFTAG_TILEWIDTH) : format_.columns();
  piece_rows_ = tiled_ ? field(TIFFTAG_TILELENGTH)
                       : std::min<std::uint64_t>(field(TIFFTAG_ROWSPERSTRIP), format_.rows());
  if (tiled_) piece_depth_ = field(TIFFTAG_TILEDEPTH);
  const FrameFormat slab{{std::min(piece_depth_, depth_), interleaved_, format_.rows(), format_.columns()},
                         format_.dtype};
  const FrameFormat piece{{piece_depth_, piece_rows_, piece_columns_, interleaved_}, format_.dtype};
  try {
    format_.validate();
    slab.validate();
    piece.validate();
  } catch (const InputError& error) {
    throw_bad_file(input_.file().path(), fmt::format("cannot be read: {}", error.what()));
  }
  if (!tiled_ && depth_ > 1) {
    const TiffDirectory directory(input_.file(), TIFFCurrentDirOffset(input_.get()));
    strip_offsets_ = directory.integers(TIFFTAG_STRIPOFFSETS);
    strip_bytes_ = directory.integers(TIFFTAG_STRIPBYTECOUNTS);
  }
  std::uint64_t listed = tiled_ ? TIFFNumberOfTiles(input_.get()) : TIFFNumberOfStrips(input_.get());
  if (!tiled_ && depth_ > 1) listed = std::min(strip_offsets_.size(), strip_bytes_.size());
  if (listed < pieces() || piece.bytes() > std::max(64 * kMiB, 8 * slab.bytes()))
    throw_bad_file(input_.file().path(), "has strips or tiles that do not fit its size; export it again");
}

std::size_t TiffPage::decoded_bytes(std::uint64_t piece) const {
  if (tiled_) return row_bytes() * piece_rows_ * piece_depth_;
  return row_bytes() * std::min<std::uint64_t>(piece_rows_, format_.rows() - piece % down() * piece_rows_);
}

TiffPage::Extent TiffPage::extent(std::uint64_t piece) const {
  Extent found = strip_offsets_.empty() ? Extent{TIFFGetStrileOffset(input_.get(), piece),
                                                 TIFFGetStrileByteCount(input_.get(), piece)}
                                        : Extent{strip_offsets_[piece], strip_bytes_[piece]};
  // libtiff shortens a byte count that runs past the end of the file, so that proves too little.
  if (!compressed_) found.bytes = decoded_bytes(piece);
  return found;
}

std::uint64_t TiffPage::whole_planes() const {
  const std::uint64_t count = pieces();
  for (std::uint64_t piece = 0; piece < count; ++piece) {
    const auto [offset, bytes] = extent(piece);
    if (offset != 0 && bytes != 0 && bytes <= input_.file().rest(offset)) continue;
    const std::uint64_t slab = piece / (across() * down());
    return (slab / slabs_deep() * depth_ + slab % slabs_deep() * piece_depth_) * interleaved_;
  }
  return planes();
}

std::optional<TiffPage::Extent> TiffPage::run() const {
  if (compressed_) return std::nullopt;
  Extent all{extent(0).offset, 0};
  const std::uint64_t count = pieces();
  for (std::uint64_t piece = 0; piece < count; ++piece) {
    if (extent(piece).offset != all.offset + all.bytes) return std::nullopt;
    all.bytes += decoded_bytes(piece);
  }
  return all;
}

std::uint64_t TiffPage::slab_of(std::uint64_t plane) const {
  const std::uint64_t layer = plane % planes() / interleaved_;
  return layer / depth_ * slabs_deep() + layer % depth_ / piece_depth_;
}

void TiffPage::read(std::uint64_t plane, std::span<std::byte> pixels) {
  const Range all{0, across() * down()};
  if (slab_planes() == 1) return read_own(plane, all, pixels);
  const std::pair slab(slab_of(plane), plane / planes());
  if (held_slab_ != slab) {
    held_slab_.reset();
    slab_.resize(slab_planes() * format_.bytes());
    read_slab(slab.first, slab.second, all, slab_);
    held_slab_ = slab;
  }
  const std::uint64_t depth = plane / interleaved_ % depth_;
  const std::uint64_t within = depth % piece_depth_ * interleaved_ + plane % interleaved_;
  std::memcpy(pixels.data(), &slab_[within * format_.bytes()], format_.bytes());
}

std::optional<TiffPage::Extent> TiffPage::stored_plane(std::uint64_t plane) {
  if (!is_as_stored() || (TIFFIsBigEndian(input_.get()) != 0 && bits_ > 8) ||
      input_.field<std::uint16_t>(TIFFTAG_FILLORDER) != FILLORDER_MSB2LSB)
    return std::nullopt;
  if (!run_) run_ = run();
  if (!run_) return std::nullopt;
  return Extent{run_->offset + plane * format_.bytes(), format_.bytes()};
}

void TiffPage::read_own(std::uint64_t plane, Range pieces, std::span<std::byte> pixels) {
  read_slab(slab_of(plane), plane / planes(), pieces, pixels);
}

void TiffPage::read_piece(std::uint64_t piece, std::uint64_t repeat, std::span<std::byte> decoded) {
  TIFF* tiff = input_.get();
  const auto size = static_cast<tmsize_t>(decoded.size());
  bool good = false;
  if (repeat > 0) {
    if (!run_) run_ = run();
    good = run_.has_value();
    if (good) input_.file().read(extent(piece).offset + repeat * run_->bytes, decoded);
    if (TIFFIsBigEndian(tiff) != 0 && bits_ >= 16)
      swap_byte_order(decoded, bits_ == 8 * size_of(format_.dtype) ? format_.dtype : DType::u16);
  } else if (!strip_offsets_.empty() || piece_depth_ > 1) {
    // libtiff's own reading gives only the first plane of a volume's strips, or of a deep tile.
    const auto [offset, bytes] = extent(piece);
    input_.file().require(offset, bytes);
    stored_.resize(bytes);
    input_.file().read(offset, stored_);
    good = TIFFReadFromUserBuffer(tiff, tiled_ ? piece : piece % down(), stored_.data(), std::ssize(stored_),
                                  decoded.data(), size) != 0;
  } else {
    good = (tiled_ ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(tiff, piece, decoded.data(), size) == size;
  }
  if (!good) {
    throw_bad_file(
        input_.file().path(),
        fmt::format("has damaged pixel data (libtiff: {}); copy or export it again", take_tiff_error()));
  }
}

void TiffPage::read_slab(std::uint64_t slab, std::uint64_t repeat, Range pieces,
                         std::span<std::byte> planes) {
  const std::size_t pixel = size_of(format_.dtype);
  for (std::uint64_t index = pieces.first; index < pieces.end(); ++index) {
    const std::uint64_t piece = slab * across() * down() + index;
    const std::size_t top = index / across() * piece_rows_;
    const std::size_t left = index % across() * piece_columns_;
    const auto corner = planes.subspan((top * format_.columns() + left) * pixel);
    if (is_as_stored()) {
      read_piece(piece, repeat, corner.first(decoded_bytes(piece)));
      continue;
    }
    piece_.resize(decoded_bytes(piece));
    read_piece(piece, repeat, piece_);
    for (std::size_t depth = 0; depth < std::min(piece_depth_, depth_); ++depth) {
      for (std::size_t row = 0; row < std::min<std::size_t>(piece_rows_, format_.rows() - top); ++row) {
        place_row(&piece_[(depth * piece_rows_ + row) * row_bytes()],
                  std::min<std::size_t>(piece_columns_, format_.columns() - left),
                  &corner[depth * interleaved_ * format_.bytes() + row * format_.columns() * pixel]);
      }
    }
  }
}

void TiffPage::place_row(const std::byte* stored, std::size_t columns, std::byte* first_plane) {
  const std::size_t pixel = size_of(format_.dtype);
  if (bits_ != 8 * pixel) {
    row_.resize(columns * interleaved_ * pixel);
    bits_ == 16 ? widen_halves({stored, row_.size() / 2}, row_)
                : unpack_samples(stored, bits_, format_.dtype, row_);
    stored = row_.data();
  }
  if (interleaved_ == 1) {
    std::memcpy(first_plane, stored, columns * pixel);
  } else {
    copy_elements(stored, first_plane, {interleaved_, pixel, format_.bytes()},
                  {columns, interleaved_ * pixel, pixel}, pixel);
  }
}

}  // namespace framewire
