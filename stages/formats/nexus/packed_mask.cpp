#include "stages/formats/nexus/packed_mask.h"

#include <zlib.h>

#include <algorithm>

#include "pipeline/base/core/limits.h"

namespace framewire::nexus {

PackedMask::PackedMask(const PixelMask& mask, const FrameFormat& format)
    : shape_(format.shape),
      rows_in_chunk_(std::clamp<std::uint64_t>(256 * kKiB / format.columns(), 1, format.rows())) {
  std::vector<std::uint32_t> words(rows_in_chunk_ * format.columns());
  const uLong bytes = words.size() * sizeof(std::uint32_t);
  std::vector<unsigned char> packed(compressBound(bytes));
  for (std::size_t plane = 0; plane < format.planes(); ++plane) {
    for (std::size_t row = 0; row < format.rows(); row += rows_in_chunk_) {
      const auto part =
          std::span(mask).subspan((plane * format.rows() + row) * format.columns(),
                                  std::min(rows_in_chunk_, format.rows() - row) * format.columns());
      // Bit 0, for a gap, is the one that all readers heed.
      std::fill(
          std::ranges::transform(part, words.begin(), [](std::uint8_t bad) { return bad != 0 ? 1 : 0; }).out,
          words.end(), 0);
      uLongf length = packed.size();
      if (compress2(packed.data(), &length, reinterpret_cast<const Bytef*>(words.data()), bytes,
                    Z_BEST_SPEED) != Z_OK)
        throw std::bad_alloc();
      chunks_.emplace_back(packed.data(), packed.data() + length);
    }
  }
}

void PackedMask::write(const hdf5::Id& file, const char* name) const {
  const std::size_t row_axis = shape_.size() - 2;
  std::vector<hsize_t> chunk(shape_.size(), 1);
  chunk[row_axis] = rows_in_chunk_;
  chunk.back() = shape_.back();
  const hdf5::Id creation = hdf5::owned(H5Pcreate(H5P_DATASET_CREATE));
  hdf5::checked(H5Pset_chunk(creation.get(), static_cast<int>(chunk.size()), chunk.data()));
  hdf5::checked(H5Pset_deflate(creation.get(), Z_BEST_SPEED));
  const hdf5::Id dataset =
      hdf5::owned(H5Dcreate2(file.get(), name, H5T_STD_U32LE, hdf5::make_space(shape_).get(), H5P_DEFAULT,
                             creation.get(), H5P_DEFAULT));
  std::vector<hsize_t> start(shape_.size());
  for (const std::vector<unsigned char>& bytes : chunks_) {
    hdf5::checked(H5Dwrite_chunk(dataset.get(), H5P_DEFAULT, 0, start.data(), bytes.size(), bytes.data()));
    start[row_axis] += rows_in_chunk_;
    if (row_axis > 0 && start[row_axis] >= shape_[row_axis]) start = {start[0] + 1, 0, 0};
  }
}

}  // namespace framewire::nexus
