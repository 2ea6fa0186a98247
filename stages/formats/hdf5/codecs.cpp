#include "stages/formats/hdf5/codecs.h"

#include <blosc.h>
#include <lzf.h>
#include <zlib.h>
#include <zstd.h>

#include "pipeline/base/core/error.h"

namespace framewire::hdf5 {
namespace {

void require_decoded(bool decoded) {
  if (!decoded) throw InputError("a compressed chunk is damaged or too long");
}

}  // namespace

std::size_t decode_deflate(std::span<const std::byte> chunk, std::span<std::byte> room) {
  uLongf size = room.size();
  require_decoded(::uncompress(reinterpret_cast<Bytef*>(room.data()), &size,
                               reinterpret_cast<const Bytef*>(chunk.data()), chunk.size()) == Z_OK);
  return size;
}

std::size_t decode_blosc(std::span<const std::byte> chunk, std::span<std::byte> room) {
  // Decoding trusts the chunk's own word for how long it is.
  std::size_t size = 0;
  require_decoded(::blosc_cbuffer_validate(chunk.data(), chunk.size(), &size) == 0 && size <= room.size());
  require_decoded(::blosc_decompress_ctx(chunk.data(), room.data(), size, 1) == static_cast<int>(size));
  return size;
}

std::size_t decode_zstd(std::span<const std::byte> chunk, std::span<std::byte> room) {
  const std::size_t size = ::ZSTD_decompress(room.data(), room.size(), chunk.data(), chunk.size());
  require_decoded(::ZSTD_isError(size) == 0);
  return size;
}

std::size_t decode_lzf(std::span<const std::byte> chunk, std::span<std::byte> room) {
  require_decoded(!chunk.empty());
  const std::size_t size = ::lzf_decompress(chunk.data(), static_cast<unsigned>(chunk.size()), room.data(),
                                            static_cast<unsigned>(room.size()));
  require_decoded(size > 0);
  return size;
}

}  // namespace framewire::hdf5
