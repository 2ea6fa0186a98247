// Where the library would make up zeros or run out of memory, this refuses first.
#pragma once

#include <optional>
#include <vector>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/range_set.h"
#include "stages/formats/hdf5/filters.h"
#include "stages/formats/hdf5/library.h"
#include "stages/formats/hdf5/sources.h"
#include "stages/formats/hdf5/virtual_mapping.h"

namespace framewire::hdf5 {

/// For decoded chunks that later frames need too.
inline constexpr std::size_t kLargestCacheBytes = 256 * kMiB;

/// How a dataset is stored, with all those that it takes its data from.
struct Storage {
  struct VirtualSource {
    std::filesystem::path file;
    /// The part of the first axis that it may fill.
    Range slices;
    std::string dataset;
    /// Nothing if it fills only part of each.
    std::optional<WholeSlices> whole;
  };

  /// Whether chunks that were never written count as data.
  bool fills_unwritten = false;
  /// With repeats.
  std::vector<std::filesystem::path> files;
  std::vector<UsedDataset> datasets;
  std::vector<VirtualSource> sources;
  /// Whether its own values lie in files that are not HDF5.
  bool has_raw_files = false;
  /// What it takes to decode each chunk only once, when slices of the first axis are read in turn.
  std::size_t cache_bytes = 0;
  std::size_t cache_chunks = 0;
  /// As in ArrayFacts.
  std::string warning;
  ChunkBounds chunks;
  /// If the values are an Eiger's, the type that it wrote them as.
  std::optional<DType> eiger_dtype;
  /// That of the last dataset that was found to hold values itself.
  std::optional<DType> stored_dtype;
};

/// Where a dataset first lacks values.
struct Shortfall {
  /// How many slices of the first axis come before that.
  std::uint64_t whole = UINT64_MAX;
  /// Empty if it lacks none.
  std::string why;

  void keep_earlier(Shortfall other) {
    if (other.whole < whole) *this = std::move(other);
  }
};

/// Throws unless the dataset can be read. Adds to `storage`. `depth` counts the virtual datasets above it.
Shortfall check_storage(hid_t dataset, const std::string& name, Storage& storage, int depth = 0);

/// The part of check_storage() for a virtual dataset with the properties `creation`.
Shortfall check_virtual_sources(hid_t dataset, hid_t creation, const std::string& name, Storage& storage,
                                int depth);

}  // namespace framewire::hdf5
