#pragma once

#include <map>

#include "stages/formats/hdf5/storage.h"
#include "stages/formats/hdf5/stored_dataset.h"

namespace framewire::hdf5 {

/// Finds the slices of a virtual dataset in its sources, where each is taken whole from one. The library
/// would go through every mapping for each, and could not give a chunk as it is. All members need the Lock.
class VirtualSlices {
 public:
  struct Found {
    /// It lasts until the next call.
    StoredDataset* dataset = nullptr;
    const std::filesystem::path* file = nullptr;
    Range slices;
  };

  /// `sources` and `type`, which elements are wanted as, must outlive it. `intent` is as for open_file().
  VirtualSlices(const std::vector<Storage::VirtualSource>& sources, hid_t type, unsigned intent);

  /// Where the first of `slices` is, with as many more as follow it there.
  std::optional<Found> find(Range slices);

 private:
  struct Source {
    /// The virtual slices from the first that it gives to the last.
    std::uint64_t first = UINT64_MAX;
    std::uint64_t end = 0;
    /// Null unless it is open, and can be fetched from.
    std::unique_ptr<StoredDataset> dataset;
  };
  struct Mapping {
    const Storage::VirtualSource* facts = nullptr;
    Source* source = nullptr;
    /// The end of the slices that it or any before it may fill.
    std::uint64_t reach = 0;
  };

  const Mapping* mapping_of(std::uint64_t slice) const;
  void open(const Mapping& mapping, std::uint64_t slice);

  hid_t type_;
  unsigned intent_;
  /// By file, name, and whether all of it is one slice.
  std::map<std::tuple<std::filesystem::path, std::string, bool>, Source> sources_;
  /// In the order of their first slices.
  std::vector<Mapping> mappings_;
  std::vector<Source*> open_;
};

}  // namespace framewire::hdf5
