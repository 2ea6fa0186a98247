#pragma once

#include "framewire/format.h"
#include "stages/formats/tiff/input.h"

namespace framewire {

/// The directory that libtiff is at, as grey planes: one for each sample at each depth. They are stored in
/// pieces, which are strips or tiles. A slab is the planes that share their pieces.
class TiffPage {
 public:
  /// Throws an InputError unless its pixels are of a kind that can be read.
  explicit TiffPage(const TiffInput& input);

  const FrameFormat& format() const { return format_; }
  std::uint64_t planes() const { return std::uint64_t{depth_} * separate_ * interleaved_; }
  /// How many of them come before the first piece that the file lacks.
  std::uint64_t whole_planes() const;

  struct Extent {
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
  };
  /// Where its pixels are, if they are uncompressed and in one run. More pages' worth may follow unlisted.
  std::optional<Extent> run() const;

  /// A plane past the page's own is one of those unlisted ones.
  void read(std::uint64_t plane, std::span<std::byte> pixels);

  /// Where that plane is, if it lies in the file as it will in memory.
  std::optional<Extent> stored_plane(std::uint64_t plane);
  /// How many pieces a plane has to itself. It is 0 if planes share theirs.
  std::uint64_t own_pieces() const { return slab_planes() == 1 ? across() * down() : 0; }
  /// Fills in only what some of those have.
  void read_own(std::uint64_t plane, Range pieces, std::span<std::byte> pixels);

 private:
  void find_type();
  void find_pieces();
  std::uint64_t across() const { return (format_.columns() + piece_columns_ - 1) / piece_columns_; }
  std::uint64_t down() const { return (format_.rows() + piece_rows_ - 1) / piece_rows_; }
  std::uint64_t slabs_deep() const { return (std::uint64_t{depth_} + piece_depth_ - 1) / piece_depth_; }
  std::uint64_t slab_planes() const { return std::uint64_t{std::min(piece_depth_, depth_)} * interleaved_; }
  std::uint64_t slab_of(std::uint64_t plane) const;
  bool is_as_stored() const { return !tiled_ && interleaved_ == 1 && bits_ == 8 * size_of(format_.dtype); }
  std::uint64_t pieces() const { return element_count({separate_, slabs_deep(), down(), across()}); }
  std::size_t row_bytes() const { return (std::uint64_t{piece_columns_} * interleaved_ * bits_ + 7) / 8; }
  std::size_t decoded_bytes(std::uint64_t piece) const;
  Extent extent(std::uint64_t piece) const;

  void read_piece(std::uint64_t piece, std::uint64_t repeat, std::span<std::byte> decoded);
  void read_slab(std::uint64_t slab, std::uint64_t repeat, Range pieces, std::span<std::byte> planes);
  void place_row(const std::byte* stored, std::size_t columns, std::byte* first_plane);

  const TiffInput& input_;
  FrameFormat format_;
  std::uint16_t bits_ = 0;
  bool compressed_ = false;
  bool tiled_ = false;
  /// The number of samples is one of these two, and the other is 1.
  std::uint32_t separate_ = 1;
  std::uint32_t interleaved_ = 1;
  std::uint32_t depth_ = 1;
  std::uint32_t piece_depth_ = 1;
  std::uint32_t piece_rows_ = 1;
  std::uint32_t piece_columns_ = 1;
  /// Of a volume in strips, where libtiff knows only the first plane's.
  std::vector<std::uint64_t> strip_offsets_;
  std::vector<std::uint64_t> strip_bytes_;

  std::optional<Extent> run_;
  std::vector<std::byte> stored_;
  std::vector<std::byte> piece_;
  std::vector<std::byte> row_;
  std::vector<std::byte> slab_;
  std::optional<std::pair<std::uint64_t, std::uint64_t>> held_slab_;
};

}  // namespace framewire
