// What a node does with its frames: vetoes and sums them as the engine's gates do, and records or relays
// them.
#include <gtest/gtest.h>

#include "tests/simulation/world.h"

namespace framewire::simulation {

void World::start_steps(ReceivingNode& node) {
  protocol::Collector& collector = *node.collector;
  const StreamInfo stream = collector.stream().value();
  Downstream sink;
  if (is_relay(node)) {
    SendingNode& out = senders_.back();
    if (!out.distributor) boot_sender(1, stream);
    if (!has_gathered(out)) return;
    sink = {.earlier = out.distributor->earlier(),
            .reached = out.distributor->receivers().front().history.reached()};
  } else {
    sink = take_up(node, stream);
    if (node.failure) return;
  }
  if (is_gated(node)) {
    for (const Range& ids : read_past_gaps(sink, stream)) {
      if (is_relay(node)) senders_.back().distributor->skip(ids, kVetoed);
    }
    node.resumes_at = sink.reached.value_or(0);
  }
  // In a stream that is taken up, the others are waited for.
  node.began_without_a_band |=
      node.disk.records.empty() && !stream.continued &&
      !std::ranges::all_of(collector.senders(), [](const auto& one) { return one.hello.has_value(); });
  const std::uint32_t holds = is_gated(node) && scenario_.sum_of > 1 ? scenario_.sum_of : scenario_.holds;
  collector.start(scenario_.slots, holds, sink.earlier.value());
  node.started = true;
}

/// As a Recording does.
Downstream World::take_up(ReceivingNode& node, const StreamInfo& stream) {
  Disk& disk = node.disk;
  if (disk.stream && !protocol::continues(stream, *disk.stream)) {
    const auto is_known = [&](const auto& entry) { return disk.stream->attributes.contains(entry.first); };
    EXPECT_TRUE(std::ranges::none_of(stream.attributes, [&](const auto& entry) {
      return entry.first.starts_with(kBandPrefix) && is_known(entry);
    })) << "it does not know its own stream";
    is_moot_ = true;
  }
  TextMap attributes = disk.stream ? disk.stream->attributes : TextMap();
  ResumePoint earlier{.sparse = is_gated(node)};
  if (!disk.stream) earlier.recorded.doubt = Doubt::blank;
  if (disk.lost_frames) earlier.recorded.doubt = Doubt::lost_frames;
  earlier.recorded.finished = disk.finished;
  disk.stream = stream;
  disk.stream->attributes.merge(attributes);
  if (disk.lost_frames && stream.continued)
    node.failure = Failure::from(FramesLost("its file has lost its tail"));

  RangeSet& ids = earlier.recorded.ids;
  for (const auto& [frame, members, missing_bands] : disk.records) {
    ids.insert({frame.id, 1});
    if (missing_bands != 0) earlier.recorded.incomplete[missing_bands].insert({frame.id, 1});
  }
  if (!stream.continued || scenario_.has_bands()) earlier.recorded.dropped = disk.dropped;
  earlier.floor = ids.first_missing(stream.first_id);
  earlier.tally.completed = earlier.floor - stream.first_id;
  node.records_earlier = disk.records.size();
  return {.earlier = earlier, .reached = ids.end()};
}

void World::take_actions(ReceivingNode& node) {
  const auto actions = std::exchange(node.collector->actions(), {});
  protocol::Distributor* onward = is_relay(node) ? senders_.back().distributor.get() : nullptr;
  for (const ResumePoint& earlier : actions.earlier) {
    node.ledger.add(earlier.tally);
    node.completed_earlier += earlier.tally.completed;
    if (onward != nullptr) onward->take_over(earlier);
  }
  if (onward == nullptr && !is_gated(node) && node.completed_earlier > node.records_earlier) {
    node.disk.lost_frames = true;
    node.failure = Failure::from(FramesLost("its file has fewer frames than were acknowledged"));
  }
  if (node.failure) return;
  for (const protocol::Gap& gap : actions.gaps) {
    node.ledger.add(gap.reason, gap.ids.count);
    if (onward != nullptr) onward->skip(gap.ids, gap.reason);
    if (!is_withheld(gap.reason)) node.disk.dropped[gap.reason].insert(gap.ids);
  }
  const std::size_t band_bytes = scenario_.stream.format.bytes();
  for (const auto& fill : actions.fills) {
    for (std::size_t at = fill.bytes.first; at < fill.bytes.end(); at += band_bytes)
      node.ring.at(fill.slot).at(at / band_bytes).reset();
  }
  for (const auto& arrival : actions.arrivals) {
    EXPECT_TRUE(node.handed_on.insert(arrival.frame.id).second)
        << "frame " << arrival.frame.id << " came twice";
    node.jobs.push_back({arrival});
  }
}

void World::process(ReceivingNode& node) {
  const auto unread = std::ranges::find(node.jobs, false, &ReceivingNode::Job::read);
  if (unread != node.jobs.end() && can_emit(node) && chance(2)) return read(node, *unread);
  const auto done = std::ranges::find_if(node.jobs, [](const auto& job) { return job.fate.has_value(); });
  if (done == node.jobs.end() || (node.jobs.size() <= scenario_.holds && !node.collector->outcome())) return;
  const ReceivingNode::Job job = std::move(*done);
  node.jobs.erase(done);
  node.collector->on_frame_done(job.arrival.frame.id, job.fate.value(), now_);
  node.ledger.add(job.fate.value(), 1);
}

void World::read(ReceivingNode& node, ReceivingNode::Job& job) {
  const auto& [frame, slot, missing_bands] = job.arrival;
  Record record{frame, {}, missing_bands};
  for (std::size_t band = 0; band < scenario_.senders; ++band) {
    const std::optional<Record>& bytes = node.ring[slot][band];
    const bool filled = (missing_bands >> band & 1U) != 0;
    EXPECT_TRUE(filled ? !bytes : bytes && bytes->frame.id == frame.id) << "wrong bytes";
    if (bytes) record.members = bytes->members;
  }
  if (!scenario_.stream.fields.empty()) {
    EXPECT_TRUE(frame.fields.back() == stamp_of(frame.id).fields.back()) << "wrong field";
  }
  job.read = true;
  node.collector->on_slot_free(slot);
  if (!is_gated(node)) return emit(node, record);
  if (scenario_.is_vetoed(frame.id) || frame.id < node.resumes_at) {
    if (is_relay(node)) senders_.back().distributor->skip({frame.id, 1}, kVetoed);
    job.fate = "";
    return;
  }
  node.pile.push_back(frame.id);
  if (node.pile.size() == scenario_.sum_of) emit(node, {frame, std::exchange(node.pile, {})});
}

bool World::can_emit(const ReceivingNode& node) const {
  return !is_relay(node) || !std::ranges::all_of(senders_.back().ring, &std::optional<Record>::has_value);
}

void World::emit(ReceivingNode& node, const Record& record) {
  if (is_relay(node)) {
    SendingNode& out = senders_.back();
    const auto slot = std::ranges::find(out.ring, false, &std::optional<Record>::has_value);
    *slot = record;
    return out.distributor->offer(record.frame, static_cast<std::uint32_t>(slot - out.ring.begin()));
  }
  std::vector<Record>& records = node.disk.records;
  if (std::ranges::none_of(records, [&](const Record& one) { return one.frame.id == record.frame.id; })) {
    trace("recorded", record.frame.id);
    records.push_back(record);
    node.disk.lost_frames = false;
  }
  settle(node, record, "");
}

void World::settle(ReceivingNode& node, const Record& record, const std::string& fate) {
  for (const std::uint64_t id : is_gated(node) ? record.members : std::vector{record.frame.id}) {
    if (is_relay(node) && id != record.frame.id) senders_.back().distributor->skip({id, 1}, kSummed);
    std::ranges::find(node.jobs, id, [](const auto& job) { return job.arrival.frame.id; })->fate = fate;
  }
}

/// After the last frame has come. Says whether the steps have closed.
bool World::wind_down(ReceivingNode& node) {
  if (!node.pile.empty() && can_emit(node) && std::ranges::all_of(node.jobs, &ReceivingNode::Job::read)) {
    const FrameStamp last = stamp_of(node.pile.back());
    emit(node, {last, std::exchange(node.pile, {})});
  }
  if (!node.jobs.empty() || !is_relay(node)) return node.jobs.empty();
  senders_.back().distributor->end({});
  return senders_.back().distributor->done();
}

}  // namespace framewire::simulation
