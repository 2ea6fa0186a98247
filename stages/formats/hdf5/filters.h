// The filters that libhdf5 lacks, and a careful gzip. They only decode: chunks are written directly.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "stages/formats/hdf5/library.h"
#include "stages/formats/scratch_pool.h"

namespace framewire::hdf5 {

inline constexpr int kBitshuffleFilter = 32008;

/// The places of bitshuffle's parameters, after two for its version.
enum BitshuffleParameter : unsigned {
  kElementBytes = 2,
  kBlockElements = 3,
  kCompressor = 4,
  kParameters = 5
};
inline constexpr unsigned kLz4Compressor = 2;
inline constexpr unsigned kZstdCompressor = 3;

/// What our filters may decode a chunk to. The library would read past the end of a shorter one.
struct ChunkBounds {
  std::size_t least = SIZE_MAX;
  std::size_t most = 0;
};

/// Whether it is one of those that keep to ChunkBounds.
bool is_our_filter(int filter);

/// The filters of a dataset that can be undone without the library, on any thread: one of ours, HDF5's
/// shuffle, or the shuffle and then one of ours.
class FilterChain {
 public:
  /// Nothing if a dataset with the properties `creation` has others. It needs the Lock.
  static std::optional<FilterChain> of(hid_t creation, std::size_t element_bytes);

  bool is_empty() const { return !shuffles_ && !packing_; }
  bool is_only_bslz4() const;
  /// Fills `values`, or throws an InputError. `skipped` has a bit for each filter that this chunk went
  /// without.
  void undo(std::span<const std::byte> chunk, std::uint32_t skipped, std::span<std::byte> values,
            const ScratchPool& scratch) const;

 private:
  std::size_t element_bytes_ = 1;
  bool shuffles_ = false;
  std::optional<H5Z_filter_t> packing_;
  std::vector<unsigned> parameters_;
};

// All that follows needs the Lock.
void register_filters();
/// Returns and forgets why a filter has failed.
std::string take_filter_error();

/// Holds the filters to `bounds` while it lives.
class ExpectedChunks {
 public:
  explicit ExpectedChunks(ChunkBounds bounds);
  ExpectedChunks(const ExpectedChunks&) = delete;
  ExpectedChunks& operator=(const ExpectedChunks&) = delete;
  ~ExpectedChunks();

 private:
  ChunkBounds before_;
};

}  // namespace framewire::hdf5
