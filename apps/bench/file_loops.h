// What a folder allows: loops of pwrite and pread with none of framewire in them. Each returns bytes a
// second.
#pragma once

#include "apps/bench/scratch.h"

namespace framewire::bench {

struct FileLoop {
  std::size_t frame_bytes = 0;
  unsigned threads = 1;
  double seconds = 1;
  /// Then it goes past the page cache where it can, and is timed until its bytes are on the disk.
  bool on_disk = false;
};

/// Each thread appends to a file of its own, in one of the folders.
double pwrite_loop(const FileLoop& loop, const Scratch& files, std::uint64_t most_bytes);
/// The threads share out the files that are there. Those on a disk are read once at most.
double pread_loop(const FileLoop& loop, const Scratch& files);

}  // namespace framewire::bench
