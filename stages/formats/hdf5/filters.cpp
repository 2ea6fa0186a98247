#include "stages/formats/hdf5/filters.h"

#include <algorithm>
#include <array>
#include <bit>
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

struct OwnFilter {
  H5Z_class2_t for_library;
  std::size_t (*undo)(const StoredChunk& chunk, std::span<std::byte> room);
};

template <auto kUndo>
constexpr OwnFilter own_filter(H5Z_filter_t number, const char* name) {
  return {{H5Z_CLASS_T_VERS, number, 1, 1, name, nullptr, nullptr, as_filter<kUndo>}, kUndo};
}

constexpr std::array kOwnFilters{
    own_filter<undo_with<decode_deflate>>(H5Z_FILTER_DEFLATE, "deflate"),
    own_filter<undo_with<decode_lzf>>(32000, "lzf"),
    own_filter<undo_with<decode_blosc>>(32001, "blosc"),
    own_filter<undo_lz4>(32004, "lz4"),
    own_filter<undo_bitshuffle>(kBitshuffleFilter, "bitshuffle"),
    own_filter<undo_with<decode_zstd>>(32015, "zstd"),
};

const OwnFilter* find_own_filter(int number) {
  const auto* found =
      std::ranges::find(kOwnFilters, number, [](const OwnFilter& filter) { return filter.for_library.id; });
  return found == kOwnFilters.end() ? nullptr : found;
}

/// HDF5's shuffle has a row for each byte of an element.
template <std::size_t kBytes>
void undo_shuffle(const std::byte* __restrict rows, std::byte* __restrict values, std::size_t count) {
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) {
#pragma GCC unroll 16
    for (std::size_t byte = 0; byte < kBytes; ++byte) values[i * kBytes + byte] = rows[byte * count + i];
  }
}

}  // namespace

bool is_our_filter(int filter) { return find_own_filter(filter) != nullptr; }

std::optional<FilterChain> FilterChain::of(hid_t creation, std::size_t element_bytes) {
  FilterChain chain;
  chain.element_bytes_ = element_bytes;
  for (int index = 0; index < checked(H5Pget_nfilters(creation)); ++index) {
    std::vector<unsigned> values(kParameters);
    std::size_t count = values.size();
    const H5Z_filter_t filter = checked(H5Pget_filter2(creation, static_cast<unsigned>(index), nullptr,
                                                       &count, values.data(), 0, nullptr, nullptr));
    if (index == 0 && filter == H5Z_FILTER_SHUFFLE && values[0] == element_bytes) {
      chain.shuffles_ = true;
      continue;
    }
    if (chain.packing_ || !is_our_filter(filter)) return std::nullopt;
    chain.packing_ = filter;
    chain.parameters_ = std::move(values);
  }
  return chain;
}

bool FilterChain::is_only_bslz4() const {
  return !shuffles_ && packing_ == kBitshuffleFilter && parameters_[kCompressor] == kLz4Compressor &&
         parameters_[kElementBytes] == element_bytes_;
}

void FilterChain::undo(std::span<const std::byte> chunk, std::uint32_t skipped, std::span<std::byte> values,
                       const ScratchPool& scratch) const {
  constexpr std::array kBySize{&undo_shuffle<1>, &undo_shuffle<2>, &undo_shuffle<4>, &undo_shuffle<8>,
                               &undo_shuffle<16>};
  const bool is_shuffled = shuffles_ && (skipped & 1U) == 0;
  ScratchPool::Loan rows;
  if (packing_ && (skipped & (shuffles_ ? 2U : 1U)) == 0) {
    if (is_shuffled) rows = scratch.borrow(values.size());
    const std::span<std::byte> room = is_shuffled ? rows.bytes : values;
    chunk = room.first(find_own_filter(*packing_)->undo({parameters_, chunk}, room));
  }
  if (chunk.size() != values.size()) throw InputError("a chunk has the wrong length");
  if (is_shuffled) {
    kBySize.at(std::countr_zero(element_bytes_))(chunk.data(), values.data(), values.size() / element_bytes_);
  } else if (chunk.data() != values.data()) {
    std::ranges::copy(chunk, values.begin());
  }
}

void register_filters() {
  for (const OwnFilter& filter : std::span(kOwnFilters).subspan(1)) checked(H5Zregister(&filter.for_library));
  // The library's own deflate takes any length that a chunk inflates to, and then reads past its end. In a
  // shared library ours would also take the place of the one that others in this process write with.
#ifdef FRAMEWIRE_OWN_HDF5
  checked(H5Z_register(&kOwnFilters.front().for_library));
#endif
}

std::string take_filter_error() { return std::exchange(filter_state().error, {}); }

ExpectedChunks::ExpectedChunks(ChunkBounds bounds) : before_(std::exchange(filter_state().bounds, bounds)) {}

ExpectedChunks::~ExpectedChunks() { filter_state().bounds = before_; }

}  // namespace framewire::hdf5
