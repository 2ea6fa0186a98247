#include "pipeline/core/range_set.h"

#include <algorithm>

namespace framewire {

void RangeSet::insert(Range range) {
  if (range.count == 0) return;
  auto next = ends_.upper_bound(range.first);
  const bool extends = next != ends_.begin() && std::prev(next)->second >= range.first;
  const auto merged = extends ? std::prev(next) : ends_.emplace_hint(next, range.first, range.end());
  merged->second = std::max(merged->second, range.end());
  while (next != ends_.end() && next->first <= merged->second) {
    merged->second = std::max(merged->second, next->second);
    next = ends_.erase(next);
  }
}

bool RangeSet::overlaps(Range range) const {
  const auto next = ends_.lower_bound(range.end());
  return range.count > 0 && next != ends_.begin() && std::prev(next)->second > range.first;
}

std::vector<Range> RangeSet::take(std::size_t limit) {
  std::vector<Range> ranges;
  while (!ends_.empty() && ranges.size() < limit) {
    const auto [first, end] = *ends_.begin();
    ranges.push_back({first, end - first});
    ends_.erase(ends_.begin());
  }
  return ranges;
}

}  // namespace framewire
