// Chunks that one call of a library decodes.
#pragma once

#include <cstddef>
#include <span>

namespace framewire::hdf5 {

// Each returns how much of `room` it has filled. A chunk that is damaged or needs more is an InputError.
std::size_t decode_deflate(std::span<const std::byte> chunk, std::span<std::byte> room);
std::size_t decode_blosc(std::span<const std::byte> chunk, std::span<std::byte> room);
std::size_t decode_zstd(std::span<const std::byte> chunk, std::span<std::byte> room);
std::size_t decode_lzf(std::span<const std::byte> chunk, std::span<std::byte> room);

}  // namespace framewire::hdf5
