#include "pipeline/transport/protocol/band_past.h"

namespace framewire::protocol {

BandPast::BandPast(ResumePoint sinks, std::uint64_t first_id)
    : sinks_(std::move(sinks)), first_id_(first_id) {
  sinks_.floor = std::max(sinks_.floor, first_id);
  end_ = std::max(sinks_.floor, sinks_.recorded.ids.end());
}

std::vector<Range> BandPast::frames_with(std::size_t band) const {
  const RecordedFrames& recorded = sinks_.recorded;
  RangeSet without;
  for (const auto& [missing, ids] : recorded.incomplete) {
    if ((missing >> band & 1U) != 0) without.insert_all(ids);
  }
  for (const auto& [reason, ids] : recorded.dropped) {
    for (const Range& dropped : ids.ranges()) {
      for (const Range& hole : recorded.ids.missing_from(dropped)) without.insert(hole);
    }
  }
  if (!sinks_.sparse) {
    for (const Range& hole : recorded.ids.missing_from({sinks_.floor, end_ - sinks_.floor}))
      without.insert(hole);
  }
  return without.missing_from({first_id_, end_ - first_id_});
}

Tally BandPast::tally(std::uint64_t next_id, std::uint64_t completed) const {
  const std::uint64_t frames = next_id - first_id_;
  Tally result{0, sinks_.tally.dropped};
  std::uint64_t unexplained = 0;
  for (const Range& hole : sinks_.recorded.ids.missing_from({sinks_.floor, next_id - sinks_.floor})) {
    std::uint64_t left = hole.count;
    for (const auto& [reason, ids] : sinks_.recorded.dropped) {
      const std::uint64_t dropped = std::min(left, ids.count_in(hole));
      result.add(reason, dropped);
      left -= dropped;
    }
    unexplained += left;
  }
  const std::uint64_t rest = frames - std::min(frames, result.total());
  // If a sender knows of more than a recording has, the recording's own check is to find that.
  result.completed = sinks_.sparse ? rest : std::clamp(completed, rest - std::min(rest, unexplained), rest);
  result.add(kIncomplete, rest - result.completed);
  return result;
}

}  // namespace framewire::protocol
