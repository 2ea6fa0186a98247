#include "pipeline/base/frame/resuming.h"

#include <algorithm>

namespace framewire {
namespace {

RangeSet known_to(const RecordedFrames& recorded) {
  RangeSet known = recorded.ids;
  for (const auto& [reason, ids] : recorded.dropped) known.insert_all(ids);
  return known;
}

}  // namespace

std::vector<Range> read_past_gaps(Downstream& sink, const StreamInfo& stream) {
  if (stream.attributes.contains(kDealtAttribute)) sink.reached.reset();
  // A sender that has lived on knows better.
  if (!sink.reached || stream.continued || !sink.earlier || *sink.reached <= sink.earlier->floor) return {};
  ResumePoint& earlier = *sink.earlier;
  const Range passed{earlier.floor, *sink.reached - earlier.floor};
  RangeSet& known = earlier.recorded.ids;
  std::uint64_t completed = passed.count;
  RangeSet dropped;
  for (const auto& [reason, ids] : earlier.recorded.dropped) {
    const std::uint64_t frames = ids.count_in(passed) - ids.common_with(known).count_in(passed) -
                                 ids.common_with(dropped).count_in(passed);
    earlier.tally.add(reason, frames);
    completed -= frames;
    dropped.insert_all(ids);
  }
  std::vector<Range> withheld;
  for (const Range& gap : known.missing_from(passed))
    std::ranges::copy(dropped.missing_from(gap), std::back_inserter(withheld));
  for (const Range& ids : withheld) known.insert(ids);
  earlier.tally.completed += completed;
  earlier.floor = passed.end();
  return withheld;
}

void combine(Downstream& all, Downstream sink) {
  all.holds = std::max(all.holds, sink.holds);
  all.shed_load |= sink.shed_load;
  all.keeps_slots |= sink.keeps_slots;
  if (!sink.earlier || !all.earlier) {
    if (sink.earlier) all.earlier = std::move(sink.earlier);
    return;
  }
  if (sink.earlier->floor < all.earlier->floor) std::swap(*sink.earlier, *all.earlier);
  ResumePoint& ours = *all.earlier;
  const ResumePoint& other = *sink.earlier;
  const RangeSet ours_known = known_to(ours.recorded);
  const RangeSet both_know = ours_known.common_with(known_to(other.recorded));
  const auto lacked = [&](const RangeSet& ids) { return ids.count() - ids.common_with(both_know).count(); };
  ours.half_recorded += other.half_recorded + lacked(ours.recorded.ids) + lacked(other.recorded.ids);
  ours.recorded.ids = ours.recorded.ids.common_with(other.recorded.ids);
  for (const auto& [bands, ids] : other.recorded.incomplete) ours.recorded.incomplete[bands].insert_all(ids);
  for (const auto& [reason, ids] : other.recorded.dropped) ours.recorded.dropped[reason].insert_all(ids);
  for (auto& [reason, ids] : ours.recorded.dropped) ids = ids.common_with(both_know);
  ours.recorded.doubt = std::max(ours.recorded.doubt, other.recorded.doubt);
  ours.recorded.finished |= other.recorded.finished;
  ours.recorded.bands.insert(other.recorded.bands.begin(), other.recorded.bands.end());
  ours.sparse |= other.sparse;
}

ResumePoint settled_start(ResumePoint sinks_have, std::uint64_t first_id, std::uint64_t frames) {
  frames = std::min(frames, sinks_have.floor - std::min(sinks_have.floor, first_id));
  // Receivers have each counted their own share, and some frames may be with two.
  Tally tally{0, std::move(sinks_have.tally.dropped)};
  if (tally.total() > frames) tally = {};
  tally.completed = frames - tally.total();
  return {first_id + frames, std::move(tally)};
}

}  // namespace framewire
