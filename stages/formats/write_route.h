#pragma once

#include <cstdint>

#include "pipeline/base/core/clock.h"
#include "pipeline/base/core/limits.h"

namespace framewire {

/// Direct I/O waits for the disk at each write, which only a long one makes up for.
inline constexpr std::size_t kLeastDirectBytes = 2 * kMiB;
/// What any device accepts of its addresses, offsets and lengths.
inline constexpr std::size_t kDirectAlignment = 4 * kKiB;

/// Chooses between the page cache and direct I/O for a file's large writes, by timing both.
///
/// The cache takes a burst that the disk could not, but copying into it holds one thread to a few GB/s. So
/// direct I/O is tried only when that thread is busy and the disk is keeping up, and is kept while it is
/// faster.
class WriteRoute {
 public:
  /// Either way is judged by so many bytes.
  static constexpr std::uint64_t kRoundBytes = 256 * kMiB;

  bool is_direct() const { return is_direct_; }

  /// After each large write. `backlog` is what the cache holds of the file, and the disk does not yet.
  void note(std::uint64_t bytes, TimePoint begun, TimePoint ended, std::uint64_t backlog);
  /// For good: the file system or the frames' memory does not allow it.
  void rule_out_direct();

 private:
  struct Round {
    TimePoint begun;
    std::uint64_t backlog_before = 0;
    std::uint64_t bytes = 0;
    /// In the writes.
    double seconds = 0;
  };

  bool is_direct_ = false;
  Round round_;
  /// Bytes a second, in the last round through the cache.
  double cached_rate_ = 0;
  /// Rounds until direct I/O may be tried. The wait grows each time that it loses.
  std::uint64_t rounds_to_wait_ = 0;
  std::uint64_t next_wait_ = 8;
};

}  // namespace framewire
