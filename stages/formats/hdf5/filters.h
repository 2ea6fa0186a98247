// The filters of detectors, which libhdf5 lacks, and a careful gzip. They only decode: chunks are written
// directly.
#pragma once

#include <cstddef>
#include <string>

namespace framewire::hdf5 {

inline constexpr int kBitshuffleFilter = 32008;
inline constexpr int kLz4Filter = 32004;

/// The places of bitshuffle's parameters, after two for its version.
enum BitshuffleParameter : unsigned {
  kElementBytes = 2,
  kBlockElements = 3,
  kCompressor = 4,
  kParameters = 5
};
inline constexpr unsigned kLz4Compressor = 2;

// Each needs the Lock.
void register_filters();
/// The library would read past the end of a chunk that decodes to less than this.
void expect_chunks_of_at_least(std::size_t bytes);
/// Returns and forgets why a filter has failed.
std::string take_filter_error();

}  // namespace framewire::hdf5
