#include "pipeline/protocol/history.h"

#include "pipeline/protocol/codec.h"

namespace framewire::protocol {

void History::note(Range ids, const std::string& fate) {
  RangeSet& same_fate = fate.empty() ? completed_ : entry_for_reason(dropped_, fate);
  if (known_.overlaps(ids)) {
    for (const Range& part : known_.missing_from(ids)) same_fate.insert(part);
  } else {
    same_fate.insert(ids);
  }
  known_.insert(ids);
}

std::optional<std::string> History::fate_of(std::uint64_t id) const {
  if (!knows(id)) return std::nullopt;
  for (const auto& [reason, ids] : dropped_) {
    if (ids.contains(id)) return reason;
  }
  return "";
}

void History::raise_floor(std::uint64_t floor) {
  if (floor <= floor_) return;
  floor_ = floor;
  known_.insert({first_id_, floor - first_id_});
  below_floor_.completed += completed_.erase_below(floor);
  for (auto& [reason, ids] : dropped_) below_floor_.add(reason, ids.erase_below(floor));
}

Tally History::merge(const Floor& peers) {
  Tally news;
  if (peers.id < floor_) return news;
  raise_floor(peers.id);
  const auto excess = [](std::uint64_t theirs, std::uint64_t ours) {
    return theirs - std::min(theirs, ours);
  };
  news.completed = excess(peers.below.completed, below_floor_.completed);
  for (const auto& [reason, frames] : peers.below.dropped) {
    const auto ours = below_floor_.dropped.find(plain_reason(reason));
    news.add(plain_reason(reason), excess(frames, ours == below_floor_.dropped.end() ? 0 : ours->second));
  }
  below_floor_.add(news);
  return news;
}

std::vector<Settled> History::above_floor() const {
  std::vector<Settled> messages;
  const auto add = [&](RangeSet ids, const std::string& fate) {
    while (!ids.empty()) messages.push_back({ids.take(kMaxListLength), fate});
  };
  add(completed_, "");
  for (const auto& [reason, ids] : dropped_) add(ids, reason);
  return messages;
}

}  // namespace framewire::protocol
