#include "stages/detectors/dectris/pixels.h"

#include <bit>

#include "framewire/error.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/parallel.h"
#include "stages/codecs/bitshuffle.h"

namespace framewire::dectris {
namespace {

/// A header begins with 0, as no bare block can: that would be a match with nothing before it.
bool has_lz4_header(std::span<const std::byte> bytes) { return bytes.front() == std::byte{0}; }

}  // namespace

void Pixels::check_size() const {
  const std::uint64_t count = element_count({rows, columns});
  if (count == 0 || count > kMaxFrameBytes / size_of(dtype))
    throw InputError("its array is empty, or over the limit of a frame");
  bool fits = packing == Packing::none ? bytes.size() == plain_bytes()
                                       : plain_bytes() <= bytes.size() * Lz4ChunkHeader::kBestLz4Ratio;
  if (fits && (packing == Packing::bslz4 || (packing == Packing::lz4 && has_lz4_header(bytes))))
    fits = Lz4ChunkHeader(bytes).chunk_bytes == plain_bytes();
  if (!fits) throw InputError("its pixels are too many or too few for their shape");
  if (packing == Packing::bslz4 &&
      (!std::has_single_bit(element_bytes) || element_bytes > 8 || plain_bytes() % element_bytes != 0))
    throw InputError("its bslz4 has an impossible size of element");
}

void Pixels::decode(std::byte* to) const {
  const std::span plain(to, plain_bytes());
  if (packing == Packing::none) return parallel_copy(to, bytes.data(), plain.size());
  if (packing == Packing::bslz4) return decode_bslz4(bytes, element_bytes, plain);
  has_lz4_header(bytes) ? decode_lz4(bytes, plain) : decode_lz4_block(bytes, plain);
}

}  // namespace framewire::dectris
