#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace framewire {

struct Range {
  std::uint64_t first = 0;
  std::uint64_t count = 0;

  std::uint64_t end() const { return first + count; }
  bool operator==(const Range&) const = default;
};

/// A set of numbers, such as frame IDs, kept as ranges so that a long run takes constant memory.
class RangeSet {
 public:
  void insert(Range range);
  bool overlaps(Range range) const;
  bool contains(std::uint64_t value) const { return overlaps({value, 1}); }
  bool empty() const { return ends_.empty(); }
  std::size_t range_count() const { return ends_.size(); }
  /// Removes and returns the lowest ranges, at most `limit` of them.
  std::vector<Range> take(std::size_t limit);

 private:
  std::map<std::uint64_t, std::uint64_t> ends_;  // first -> end
};

}  // namespace framewire
