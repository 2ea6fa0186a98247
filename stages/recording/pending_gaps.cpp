#include "stages/recording/pending_gaps.h"

#include <algorithm>

namespace framewire {

void PendingGaps::note(const ListedGap& gap) {
  for (const Range& ids : stored_.missing_from(gap.ids)) entry_for_reason(by_reason_, gap.reason).insert(ids);
}

void PendingGaps::limit_stored(std::size_t runs) {
  if (stored_.range_count() > runs) stored_.take(stored_.range_count() - runs);
}

std::vector<ListedGap> PendingGaps::take_below(std::uint64_t id) {
  std::vector<ListedGap> gaps;
  for (auto& [reason, ids] : by_reason_) {
    while (!ids.empty() && ids.lowest() < id) gaps.push_back({ids.take(1).front(), reason});
  }
  std::ranges::sort(gaps, {}, [](const ListedGap& gap) { return gap.ids.first; });
  return gaps;
}

}  // namespace framewire
