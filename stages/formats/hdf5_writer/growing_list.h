#pragma once

#include <span>
#include <vector>

#include "stages/formats/hdf5_writer/chunk_index.h"
#include "stages/formats/hdf5_writer/file_head.h"

namespace framewire::hdf5 {

/// A dataset that gains small cells at its end. Its chunks are made as zeros, and filled in later.
class GrowingList {
 public:
  /// A cell has a second axis if `rank` is 2.
  GrowingList(OutputFile& file, std::size_t cell_bytes, std::uint64_t cells_per_chunk, std::size_t rank = 1)
      : file_(file),
        index_(file, rank, cells_per_chunk),
        cell_bytes_(cell_bytes),
        cells_per_chunk_(cells_per_chunk) {}

  /// Goes on with those of the first `limit` cells that are whole. Returns where the last of their chunks
  /// ends.
  std::uint64_t take_up(FileHead::Extent found, std::uint64_t limit);
  void append(std::span<const std::byte> cells);
  /// Writes the cells that were added, and then with flush_index() where they are.
  void write_pending();
  void flush_index() { index_.flush(); }

  std::uint64_t count() const { return count_; }
  FileHead::Extent extent() const { return {count_, index_.root()}; }
  Range last_chunk() const { return index_.last_chunk(); }

 private:
  OutputFile& file_;
  ChunkIndex index_;
  std::size_t cell_bytes_;
  std::uint64_t cells_per_chunk_;
  std::uint64_t count_ = 0;
  /// The latest cells, which belong in the last chunk and are not yet written.
  std::vector<std::byte> pending_;
};

}  // namespace framewire::hdf5
