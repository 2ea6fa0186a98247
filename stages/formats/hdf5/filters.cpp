#include "stages/formats/hdf5/filters.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "pipeline/core/limits.h"
#include "stages/formats/bitshuffle.h"
#include "stages/formats/hdf5/library.h"

/// H5Zregister() refuses to replace one of the library's own filters.
extern "C" herr_t H5Z_register(const H5Z_class2_t* filter);

namespace framewire::hdf5 {
namespace {

struct FilterState {
  std::size_t smallest_chunk = 0;
  std::string error;
};

FilterState& filter_state() {
  static FilterState state;
  return state;
}

/// Replaces the library's buffer by one of `size` bytes that `decode` has filled.
template <class Decode>
std::size_t replace_chunk(void** buffer, std::size_t* capacity, std::size_t size, Decode decode) {
  if (size < filter_state().smallest_chunk) throw InputError("a compressed chunk is too short");
  std::unique_ptr<void, decltype(&H5free_memory)> decoded(H5allocate_memory(size, false), H5free_memory);
  if (!decoded) throw std::bad_alloc();
  decode(std::span(static_cast<std::byte*>(decoded.get()), size));
  H5free_memory(std::exchange(*buffer, decoded.release()));
  return *capacity = size;
}

std::size_t undo_bitshuffle(std::span<const unsigned> values, std::span<const std::byte> chunk, void** buffer,
                            std::size_t* capacity) {
  const auto value = [&](std::size_t place) { return place < values.size() ? values[place] : 0; };
  if (value(kCompressor) == 0) {
    return replace_chunk(buffer, capacity, chunk.size(), [&](std::span<std::byte> bytes) {
      decode_bitshuffle(chunk, value(kElementBytes), value(kBlockElements), bytes);
    });
  }
  return replace_chunk(buffer, capacity, Lz4ChunkHeader(chunk).chunk_bytes,
                       [&](std::span<std::byte> bytes) { decode_bslz4(chunk, value(kElementBytes), bytes); });
}

std::size_t undo_lz4(std::span<const unsigned> /*values*/, std::span<const std::byte> chunk, void** buffer,
                     std::size_t* capacity) {
  return replace_chunk(buffer, capacity, Lz4ChunkHeader(chunk).chunk_bytes,
                       [&](std::span<std::byte> bytes) { decode_lz4(chunk, bytes); });
}

/// The library's own takes any length that a chunk inflates to, and then reads past its end.
std::size_t undo_deflate(std::span<const unsigned> /*values*/, std::span<const std::byte> chunk,
                         void** buffer, std::size_t* capacity) {
  constexpr std::size_t kChecksumBytes = 4;
  std::vector<std::byte> inflated;
  uLongf size = 0;
  int status = Z_BUF_ERROR;
  for (std::size_t room =
           std::max(std::min(filter_state().smallest_chunk, kMaxFrameBytes), chunk.size()) + kChecksumBytes;
       status == Z_BUF_ERROR && inflated.size() <= kMaxFrameBytes; room *= 2) {
    inflated.resize(size = room);
    status = ::uncompress(reinterpret_cast<Bytef*>(inflated.data()), &size,
                          reinterpret_cast<const Bytef*>(chunk.data()), chunk.size());
  }
  if (status != Z_OK) throw InputError("a compressed chunk is damaged");
  return replace_chunk(buffer, capacity, size, [&](std::span<std::byte> bytes) {
    std::copy_n(inflated.begin(), size, bytes.begin());
  });
}

/// Keeps exceptions from crossing the library's C frames.
template <auto kUndo>
std::size_t as_filter(unsigned flags, std::size_t count, const unsigned* values, std::size_t bytes,
                      std::size_t* capacity, void** buffer) try {
  if ((flags & H5Z_FLAG_REVERSE) == 0) return 0;
  return kUndo({values, count}, {static_cast<const std::byte*>(*buffer), bytes}, buffer, capacity);
} catch (const std::exception& error) {
  filter_state().error = error.what();
  return 0;
}

}  // namespace

void register_filters() {
  const std::array<H5Z_class2_t, 2> filters{{
      {H5Z_CLASS_T_VERS, kBitshuffleFilter, 1, 1, "bitshuffle", nullptr, nullptr, as_filter<undo_bitshuffle>},
      {H5Z_CLASS_T_VERS, kLz4Filter, 1, 1, "lz4", nullptr, nullptr, as_filter<undo_lz4>},
  }};
  for (const H5Z_class2_t& filter : filters) checked(H5Zregister(&filter));
  // In a shared library it would also take the place of the one that others in this process write with.
  [[maybe_unused]] const H5Z_class2_t deflate{
      H5Z_CLASS_T_VERS, H5Z_FILTER_DEFLATE, 1, 1, "deflate", nullptr, nullptr, as_filter<undo_deflate>};
#ifdef FRAMEWIRE_OWN_HDF5
  checked(H5Z_register(&deflate));
#endif
}

void expect_chunks_of_at_least(std::size_t bytes) { filter_state().smallest_chunk = bytes; }

std::string take_filter_error() { return std::exchange(filter_state().error, {}); }

}  // namespace framewire::hdf5
