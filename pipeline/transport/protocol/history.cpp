#include "pipeline/transport/protocol/history.h"

#include "pipeline/transport/protocol/codec.h"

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
  std::uint64_t room = uncounted();
  const auto take = [&](const std::string& reason, std::uint64_t frames) {
    frames = std::min(frames, room);
    news.add(reason, frames);
    room -= frames;
  };
  for (const auto& [reason, frames] : peers.below.dropped) {
    if (!is_withheld(reason))
      take(plain_reason(reason), excess(frames, below_floor_.of(plain_reason(reason))));
  }
  // A frame that a relay has vetoed or summed is completed on one side of it, and withheld on the other.
  room = std::min(room, excess(peers.below.completions(), below_floor_.completions()));
  for (const char* reason : {kVetoed, kSummed})
    take(reason, excess(peers.below.of(reason), below_floor_.of(reason)));
  take("", room);
  below_floor_.add(news);
  return news;
}

Tally History::tally() const {
  Tally all = below_floor_;
  all.completed += completed_.count();
  for (const auto& [reason, ids] : dropped_) all.add(reason, ids.count());
  return all;
}

std::vector<Settled> History::above_floor() const {
  std::vector<Settled> messages;
  const auto add = [&](const RangeSet& ids, const std::string& fate) {
    const std::vector<Range> ranges = ids.ranges();
    for (std::span<const Range> rest = ranges; !rest.empty();
         rest = rest.subspan(messages.back().ids.size())) {
      const auto part = rest.first(std::min(rest.size(), kMaxListLength));
      messages.push_back({{part.begin(), part.end()}, fate});
    }
  };
  add(completed_, "");
  for (const auto& [reason, ids] : dropped_) add(ids, reason);
  return messages;
}

}  // namespace framewire::protocol
