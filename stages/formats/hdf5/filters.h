// The filters that libhdf5 lacks, and a careful gzip. They only decode: chunks are written directly.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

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
