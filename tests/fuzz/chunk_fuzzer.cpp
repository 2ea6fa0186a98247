// HDF5 chunks in the forms that file_fuzzer.cpp lacks. The first byte chooses one, and the second the size of
// an element.
#include <array>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/limits.h"
#include "stages/codecs/bitshuffle.h"
#include "stages/formats/hdf5/codecs.h"
#include "tests/fuzz/fuzzer.h"

namespace framewire {
namespace {

void fuzz_chunk(std::span<const std::byte> bytes) try {
  constexpr std::array kDecoders{hdf5::decode_blosc, hdf5::decode_zstd, hdf5::decode_lzf,
                                 hdf5::decode_deflate};
  if (bytes.size() < 2) return;
  const auto choice = static_cast<std::size_t>(bytes[0]);
  const auto element_bytes = static_cast<std::size_t>(bytes[1]);
  bytes = bytes.subspan(2);
  if (choice < kDecoders.size()) {
    std::vector<std::byte> room(16 * kKiB);
    if (kDecoders.at(choice)(bytes, room) > room.size()) std::abort();
    return;
  }
  const Lz4ChunkHeader header(bytes, Lz4ChunkHeader::kBestZstdRatio);
  std::vector<std::byte> decoded(std::min<std::uint64_t>(header.chunk_bytes, kMiB));
  decode_bszstd(bytes, element_bytes, decoded);
} catch (const InputError&) {
  return;
}

}  // namespace
}  // namespace framewire

FRAMEWIRE_FUZZ(fuzz_chunk)
