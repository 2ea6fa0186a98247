#include "pipeline/base/core/range_set.h"

#include <algorithm>

namespace framewire {

void RangeSet::insert(Range range) {
  if (range.count == 0) return;
  // Most numbers come in rising order.
  auto next = range.first >= end() ? ends_.end() : ends_.upper_bound(range.first);
  const bool extends = next != ends_.begin() && std::prev(next)->second >= range.first;
  const auto merged = extends ? std::prev(next) : ends_.emplace_hint(next, range.first, range.end());
  merged->second = std::max(merged->second, range.end());
  while (next != ends_.end() && next->first <= merged->second) {
    merged->second = std::max(merged->second, next->second);
    next = ends_.erase(next);
  }
}

bool RangeSet::overlaps(Range range) const {
  if (range.first >= end()) return false;
  const auto next = ends_.lower_bound(range.end());
  return range.count > 0 && next != ends_.begin() && std::prev(next)->second > range.first;
}

std::uint64_t RangeSet::count() const {
  std::uint64_t numbers = 0;
  for (const auto& [first, end] : ends_) numbers += end - first;
  return numbers;
}

std::uint64_t RangeSet::count_in(Range range) const {
  std::uint64_t numbers = range.count;
  for (const Range& hole : missing_from(range)) numbers -= hole.count;
  return numbers;
}

std::vector<Range> RangeSet::ranges() const {
  std::vector<Range> all;
  all.reserve(ends_.size());
  for (const auto& [first, end] : ends_) all.push_back({first, end - first});
  return all;
}

std::uint64_t RangeSet::first_missing(std::uint64_t value) const {
  const auto next = ends_.upper_bound(value);
  return next == ends_.begin() ? value : std::max(value, std::prev(next)->second);
}

std::vector<Range> RangeSet::missing_from(Range range) const {
  std::vector<Range> parts;
  for (std::uint64_t first = first_missing(range.first); first < range.end();) {
    const auto next = ends_.upper_bound(first);
    const bool last = next == ends_.end() || next->first >= range.end();
    parts.push_back({first, (last ? range.end() : next->first) - first});
    first = last ? range.end() : next->second;
  }
  return parts;
}

void RangeSet::insert_all(const RangeSet& other) {
  for (const auto& [first, end] : other.ends_) insert(Range{first, end - first});
}

RangeSet RangeSet::common_with(const RangeSet& other) const {
  RangeSet common;
  for (const auto& [first, end] : ends_) {
    std::uint64_t from = first;
    for (const Range& hole : other.missing_from({first, end - first})) {
      common.insert(Range{from, hole.first - from});
      from = hole.end();
    }
    common.insert(Range{from, end - from});
  }
  return common;
}

std::uint64_t RangeSet::erase_below(std::uint64_t value) {
  std::uint64_t erased = 0;
  while (!ends_.empty() && ends_.begin()->first < value) {
    auto lowest = ends_.extract(ends_.begin());
    erased += std::min(lowest.mapped(), value) - lowest.key();
    lowest.key() = value;
    if (lowest.mapped() > value) ends_.insert(std::move(lowest));
  }
  return erased;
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
