#pragma once

#include <vector>

#include "pipeline/base/core/range_set.h"
#include "stages/formats/output_file.h"

namespace framewire::hdf5 {

inline constexpr std::uint64_t kNoAddress = UINT64_MAX;

/// Where a growing dataset's chunks are: a version 1 B-tree that only gains entries at its right edge.
/// A reader that knows an earlier root and length finds those chunks at every moment.
class ChunkIndex {
 public:
  /// Each chunk is `slices` long on the first of `rank` axes, and whole on the others.
  ChunkIndex(OutputFile& file, std::size_t rank, std::uint64_t slices)
      : file_(file), key_bytes_(8 * (rank + 2)), slices_(slices) {}

  /// Goes on with the tree at `root`, with at most `limit` chunks, up to the first that is not whole.
  /// Returns where the last byte that is kept ends. Writes nothing before flush().
  std::uint64_t take_up(std::uint64_t root, std::uint64_t limit);

  /// `chunk` is in the file already.
  void add(Range chunk);
  /// Writes the entries that were added.
  void flush();

  std::uint64_t root() const { return edge_.empty() ? kNoAddress : edge_.back().address; }
  std::uint64_t chunks() const { return chunks_; }
  Range last_chunk() const { return edge_.front().children.back(); }

 private:
  struct Node {
    std::uint64_t address = kNoAddress;
    /// The number of the first chunk under it.
    std::uint64_t first = 0;
    std::uint64_t left = kNoAddress;
    /// Chunks, or nodes with the size of their first chunk.
    std::vector<Range> children;
    std::size_t flushed = 0;
  };

  std::size_t node_bytes() const;
  std::uint64_t reserve_node();
  void add_at(std::size_t level, Range child);
  void write(std::size_t level, std::uint64_t right);
  /// Returns whether the node was kept with all the chunks that it has room for.
  bool walk(std::uint64_t address, std::size_t level, std::uint64_t limit, std::uint64_t& end);

  OutputFile& file_;
  std::size_t key_bytes_;
  std::uint64_t slices_;
  std::uint64_t chunks_ = 0;
  /// The last node of each level, from the leaves up.
  std::vector<Node> edge_;
};

}  // namespace framewire::hdf5
