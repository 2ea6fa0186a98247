#include "stages/formats/hdf5/filters.h"

#include <algorithm>
#include <array>
#include <memory>

#include "pipeline/base/core/limits.h"
#include "stages/codecs/bitshuffle.h"
#include "stages/formats/hdf5/codecs.h"
#include "stages/formats/hdf5/library.h"

/// H5Zregister() refuses to replace one of the library's own filters.
extern "C" herr_t H5Z_register(const H5Z_class2_t* filter);

namespace framewire::hdf5 {
namespace {

struct FilterState {
  ChunkBounds bounds{0, kMaxFrameBytes};
  std::string error;
};

FilterState& filter_state() {
  static FilterState state;
  return state;
}

/// A chunk as the library hands it to a filter.
struct StoredChunk {
  std::span<const unsigned> values;
  std::span<const std::byte> bytes;

  unsigned value(std::size_t place) const { return place < values.size() ? values[place] : 0; }
};

std::span<std::byte> first_of(std::span<std::byte> room, std::uint64_t bytes) {
  if (bytes > room.size()) throw InputError("a compressed chunk is too long");
  return room.first(bytes);
}

std::size_t undo_bitshuffle(const StoredChunk& chunk, std::span<std::byte> room) {
  const unsigned compressor = chunk.value(kCompressor);
  if (compressor == 0) {
    room = first_of(room, chunk.bytes.size());
    decode_bitshuffle(chunk.bytes, chunk.value(kElementBytes), chunk.value(kBlockElements), room);
  } else if (compressor == kZstdCompressor) {
    room = first_of(room, Lz4ChunkHeader(chunk.bytes, Lz4ChunkHeader::kBestZstdRatio).chunk_bytes);
    decode_bszstd(chunk.bytes, chunk.value(kElementBytes), room);
  } else {
    room = first_of(room, Lz4ChunkHeader(chunk.bytes).chunk_bytes);
    decode_bslz4(chunk.bytes, chunk.value(kElementBytes), room);
  }
  return room.size();
}

std::size_t undo_lz4(const StoredChunk& chunk, std::span<std::byte> room) {
  room = first_of(room, Lz4ChunkHeader(chunk.bytes).chunk_bytes);
  decode_lz4(chunk.bytes, room);
  return room.size();
}

template <auto kDecode>
std::size_t undo_with(const StoredChunk& chunk, std::span<std::byte> room) {
  return kDecode(chunk.bytes, room);
}

/// Replaces the library's buffer by one that `kUndo` has filled, and keeps exceptions from its C frames.
template <auto kUndo>
std::size_t as_filter(unsigned flags, std::size_t count, const unsigned* values, std::size_t bytes,
                      std::size_t* capacity, void** buffer) try {
  if ((flags & H5Z_FLAG_REVERSE) == 0) return 0;
  const ChunkBounds bounds = filter_state().bounds;
  std::unique_ptr<void, decltype(&H5free_memory)> room(H5allocate_memory(bounds.most, false), H5free_memory);
  if (!room) throw std::bad_alloc();
  const std::size_t size = kUndo({{values, count}, {static_cast<const std::byte*>(*buffer), bytes}},
                                 {static_cast<std::byte*>(room.get()), bounds.most});
  if (size == 0 || size < bounds.least) throw InputError("a compressed chunk is too short");
  H5free_memory(std::exchange(*buffer, room.release()));
  *capacity = bounds.most;
  return size;
} catch (const std::exception& error) {
  filter_state().error = error.what();
  return 0;
}

constexpr H5Z_class2_t filter_class(H5Z_filter_t number, const char* name, H5Z_func_t undo) {
  return {H5Z_CLASS_T_VERS, number, 1, 1, name, nullptr, nullptr, undo};
}

constexpr std::array kAddedFilters{
    filter_class(32000, "lzf", as_filter<undo_with<decode_lzf>>),
    filter_class(32001, "blosc", as_filter<undo_with<decode_blosc>>),
    filter_class(32004, "lz4", as_filter<undo_lz4>),
    filter_class(kBitshuffleFilter, "bitshuffle", as_filter<undo_bitshuffle>),
    filter_class(32015, "zstd", as_filter<undo_with<decode_zstd>>),
};

}  // namespace

bool is_our_filter(int filter) {
  return filter == H5Z_FILTER_DEFLATE ||
         std::ranges::find(kAddedFilters, filter, &H5Z_class2_t::id) != kAddedFilters.end();
}

void register_filters() {
  for (const H5Z_class2_t& filter : kAddedFilters) checked(H5Zregister(&filter));
  // The library's own takes any length that a chunk inflates to, and then reads past its end. In a shared
  // library ours would also take the place of the one that others in this process write with.
  [[maybe_unused]] constexpr H5Z_class2_t kDeflate =
      filter_class(H5Z_FILTER_DEFLATE, "deflate", as_filter<undo_with<decode_deflate>>);
#ifdef FRAMEWIRE_OWN_HDF5
  checked(H5Z_register(&kDeflate));
#endif
}

std::string take_filter_error() { return std::exchange(filter_state().error, {}); }

ExpectedChunks::ExpectedChunks(ChunkBounds bounds) : before_(std::exchange(filter_state().bounds, bounds)) {}

ExpectedChunks::~ExpectedChunks() { filter_state().bounds = before_; }

}  // namespace framewire::hdf5
