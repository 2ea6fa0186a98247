// Where the library would make up zeros or run out of memory, this refuses first.
#pragma once

#include <vector>

#include "pipeline/core/range_set.h"
#include "stages/formats/hdf5/library.h"

namespace framewire::hdf5 {

/// How a dataset is stored, with all those that it takes its data from.
struct Storage {
  struct VirtualSource {
    std::filesystem::path file;
    /// The part of the first axis that it may fill.
    Range slices;
  };

  /// With repeats.
  std::vector<std::filesystem::path> files;
  std::vector<VirtualSource> sources;
  /// Whether its own values lie in files that are not HDF5.
  bool has_raw_files = false;
  /// What it takes to decode each chunk only once, when slices of the first axis are read in turn.
  std::size_t cache_bytes = 0;
  std::size_t cache_chunks = 0;
  /// The least that one of our filters may decode a chunk to.
  std::size_t smallest_chunk = SIZE_MAX;
  /// Unless it is empty, it says which dataset has chunks that were never written.
  std::string unwritten;
};

/// Throws unless the dataset can be read. Adds to `storage`. `depth` counts the virtual datasets above it.
void check_storage(hid_t dataset, const std::string& name, Storage& storage, int depth = 0);

/// The part of check_storage() for a virtual dataset with the properties `creation`.
void check_virtual_sources(hid_t dataset, hid_t creation, const std::string& name, Storage& storage,
                           int depth);

}  // namespace framewire::hdf5
