#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "framewire/format.h"

namespace framewire {

/// A set of numbers, such as frame IDs, kept as ranges so that a long run takes constant memory.
class RangeSet {
 public:
  void insert(Range range);
  void insert_all(const RangeSet& other);
  bool overlaps(Range range) const;
  bool contains(std::uint64_t value) const { return overlaps({value, 1}); }
  bool empty() const { return ends_.empty(); }
  std::size_t range_count() const { return ends_.size(); }
  /// How many numbers it has.
  std::uint64_t count() const;
  /// How many of those in `range` it has.
  std::uint64_t count_in(Range range) const;
  std::vector<Range> ranges() const;
  /// For a set that is not empty.
  std::uint64_t lowest() const { return ends_.begin()->first; }
  /// One more than the highest number, or 0.
  std::uint64_t end() const { return ends_.empty() ? 0 : ends_.rbegin()->second; }
  /// The lowest number from `value` on that is not in the set.
  std::uint64_t first_missing(std::uint64_t value) const;
  /// The parts of `range` that are not in the set.
  std::vector<Range> missing_from(Range range) const;
  /// The numbers that both sets have.
  RangeSet common_with(const RangeSet& other) const;
  /// Returns how many numbers that removed.
  std::uint64_t erase_below(std::uint64_t value);
  /// Removes and returns the lowest ranges, at most `limit` of them.
  std::vector<Range> take(std::size_t limit);

 private:
  std::map<std::uint64_t, std::uint64_t> ends_;  // first -> end
};

}  // namespace framewire
