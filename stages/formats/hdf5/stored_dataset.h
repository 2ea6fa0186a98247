#pragma once

#include <memory>

#include "stages/formats/fetch.h"
#include "stages/formats/hdf5/driver.h"
#include "stages/formats/hdf5/filters.h"

namespace framewire::hdf5 {

/// A dataset whose values can be fetched from its file without the library, which has only one thread. A
/// slice is one place along its first axis. All members need the Lock.
class StoredDataset {
 public:
  /// Null unless its elements are stored as `type`, in one piece or in chunks that we can decode ourselves.
  /// With `is_one_slice`, it is taken to have a further first axis, of length 1.
  static std::unique_ptr<StoredDataset> open(Id dataset, hid_t type, bool is_one_slice = false);

  /// As ArrayReader's.
  bool locate(Range slices, Fetch& fetch);
  bool locate_chunk(std::uint64_t slice, std::size_t most, Fetch& fetch);
  /// Whether each slice is one chunk, with no filter but bitshuffle and LZ4.
  bool has_bslz4_slices() const;

 private:
  struct Layout;
  class Chunk;

  StoredDataset(Id dataset, std::shared_ptr<const Layout> layout, bool is_one_slice)
      : dataset_(std::move(dataset)), layout_(std::move(layout)), is_one_slice_(is_one_slice) {}

  std::optional<ChunkPlace> find(const Shape& corner, std::size_t most) const;
  /// Finds all chunks that begin at that slice.
  bool find_row(std::uint64_t first);
  void add_from_row(Range slices, Fetch& fetch) const;

  Id dataset_;
  std::shared_ptr<const Layout> layout_;
  bool is_one_slice_;
  /// The chunks of the last slices. The next may be in them too.
  std::vector<std::shared_ptr<Chunk>> row_;
};

}  // namespace framewire::hdf5
