#pragma once

#include "stages/formats/stamp_list.h"

namespace framewire {

/// A recording's gaps until they are stored. Each waits for the frame after it, so that it is stored in one
/// piece, and in that frame's part.
class PendingGaps {
 public:
  void note(const ListedGap& gap);
  /// For one that an earlier process has stored, and of which the stream may tell again.
  void note_stored(Range ids) { stored_.insert(ids); }
  /// Keeps only so many of those runs, the latest.
  void limit_stored(std::size_t runs);
  /// Removes and returns those that begin below `id`, lowest first.
  std::vector<ListedGap> take_below(std::uint64_t id);

 private:
  std::map<std::string, RangeSet> by_reason_;
  RangeSet stored_;
};

}  // namespace framewire
