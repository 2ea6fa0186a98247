#pragma once

#include <algorithm>
#include <vector>

#include "framewire/format.h"

namespace framewire::packets {

/// The bytes of a frame that have come. Unlike a RangeSet it keeps its memory from one frame to the next.
class Coverage {
 public:
  void reset(const std::vector<Range>& covered) { ranges_ = covered; }

  /// How many bytes are lacking from `offset` on, up to `end`.
  std::uint64_t room_at(std::uint64_t offset, std::uint64_t end) const {
    const auto next = std::ranges::upper_bound(ranges_, offset, {}, &Range::end);
    return std::clamp(next == ranges_.end() ? end : next->first, offset, std::max(offset, end)) - offset;
  }

  /// All of `range` must be lacking.
  void add(Range range) {
    auto at = std::ranges::lower_bound(ranges_, range.first, {}, &Range::end);
    if (at == ranges_.end() || at->first > range.end()) {
      ranges_.insert(at, range);
      return;
    }
    *at = {std::min(at->first, range.first), at->count + range.count};
    if (const auto next = at + 1; next != ranges_.end() && next->first == at->end()) {
      at->count += next->count;
      ranges_.erase(next);
    }
  }

  template <class Visit>
  void for_each_hole(std::uint64_t end, Visit visit) const {
    std::uint64_t from = 0;
    for (const Range& range : ranges_) {
      if (range.first > from) visit(Range{from, range.first - from});
      from = range.end();
    }
    if (from < end) visit(Range{from, end - from});
  }

 private:
  /// In order, and none touches the next.
  std::vector<Range> ranges_;
};

}  // namespace framewire::packets
