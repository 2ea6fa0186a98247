#include <gtest/gtest.h>

#include "tests/simulation/world.h"

namespace framewire::simulation {

using protocol::Admission;

void World::boot_receiver(std::size_t index) {
  for (Wire& wire : wires_) {
    if (wire.receiver == index) wire.far = nullptr;
  }
  ReceivingNode& node = receivers_[index];
  node.collector =
      scenario_.has_bands()
          ? protocol::make_band_collector(
                {senders_.size(), std::nullopt, scenario_.deadline, scenario_.drop_incomplete}, kTimeout)
          : protocol::make_frame_collector(kTimeout);
  node.started = false;
  node.ring.assign(scenario_.slots, std::vector<std::optional<std::uint64_t>>(senders_.size()));
  node.jobs.clear();
  node.handed_on.clear();
  node.ledger = {};
}

void World::turn_receiver(std::size_t index) {
  ReceivingNode& node = receivers_[index];
  protocol::Collector& collector = *node.collector;
  if (now_ < node.frozen_until) return;
  if (collector.stream() && !node.started && chance(3)) {
    node.began_without_a_band |=
        !std::ranges::all_of(collector.senders(), [](const auto& one) { return one.hello.has_value(); });
    collector.start(scenario_.slots, scenario_.holds, recorded_by(node));
    node.started = true;
  }
  for (Wire& wire : wires_) {
    if (wire.receiver == index) wire.admitted ? turn_far_end(wire) : admit(wire);
  }
  if (chance(scenario_.slowness)) process(node);
  collector.advance(now_);
  take_actions(node);
  if (const auto& outcome = collector.outcome(); outcome && node.jobs.empty() && node.started) {
    // Of several receivers, one may lose the sender for good; and bands may be taken for a new stream.
    EXPECT_TRUE(outcome->status == Status::ok || receivers_.size() > 1 || node.replaced)
        << outcome->failure.message;
    // A band that comes back to a stream that is over has only a part of it to settle.
    if (outcome->status == Status::ok && !(scenario_.has_bands() && node.final_ledger))
      node.final_ledger = node.ledger;
    collector.conclude(*outcome, now_);
  }
  for (Wire& wire : wires_) {
    if (wire.receiver != index || wire.far == nullptr) continue;
    for (auto& message : std::exchange(wire.far->outbox(), {})) wire.back.push_back(std::move(message));
    if (wire.far->closed()) fence_far_end(wire);
  }
  if (!collector.finished(now_)) return;
  coverage_.duplicates += collector.duplicates();
  boot_receiver(index);
}

Earlier World::recorded_by(const ReceivingNode& node) const {
  Earlier earlier;
  RangeSet& ids = earlier.recorded.ids;
  for (const FrameStamp& frame : node.disk) {
    ids.insert({frame.id, 1});
    if (frame.missing_bands != 0) earlier.recorded.incomplete.insert({frame.id, 1});
  }
  earlier.floor = ids.first_missing(scenario_.stream.first_id);
  earlier.tally.completed = earlier.floor - scenario_.stream.first_id;
  return earlier;
}

void World::admit(Wire& wire) {
  if (wire.cut || wire.forward.empty() || !chance(3)) return;
  protocol::Collector& collector = *receivers_[wire.receiver].collector;
  const protocol::Message first = wire.forward.front();
  const auto& hello = std::get<protocol::Hello>(first.body);
  const Admission admission = collector.judge(hello, now_);
  if (admission.verdict == Admission::Verdict::replace) {
    collector.stop_waiting("");
    receivers_[wire.receiver].replaced = true;
  }
  if (admission.verdict == Admission::Verdict::refuse) wire.back.push_back({first.epoch, admission.refusal});
  wire.admitted =
      admission.verdict == Admission::Verdict::refuse || admission.verdict == Admission::Verdict::join;
  if (admission.verdict != Admission::Verdict::join) return;
  for (Wire& old : wires_) {
    if (old.receiver != wire.receiver || old.sender != wire.sender || old.far == nullptr) continue;
    old.far->lose({"replaced"});
    fence_far_end(old);
  }
  wire.far = &collector.connect(admission.sender, hello, first.epoch, now_);
  wire.forward.pop_front();
}

void World::turn_far_end(Wire& wire) {
  if (wire.far == nullptr) return;
  ReceivingNode& node = receivers_[wire.receiver];
  if (node.started && !wire.far_attached && chance(3)) {
    wire.far_attached = true;
    node.collector->on_attached(wire.sender);
  }
  if (wire.cut) return;
  // Frames and messages overtake each other, as they do over TCP.
  if (!wire.flying.empty() && chance(2)) land_frame(wire);
  for (; !wire.forward.empty() && !chance(3); wire.forward.pop_front())
    wire.far->on_message(wire.forward.front(), now_);
  if (wire.near == nullptr && wire.forward.empty()) wire.far->lose({"closed"});
}

void World::land_frame(Wire& wire) {
  ReceivingNode& node = receivers_[wire.receiver];
  const auto write = wire.flying.front();
  wire.flying.pop_front();
  const auto credit = wire.credits.extract(write.header.credit);
  ASSERT_TRUE(credit && credit.mapped() == write.credit.slot) << "a slot was written without a credit";
  for (const ReceivingNode::Job& job : node.jobs)
    ASSERT_TRUE(job.read || job.arrival.slot != write.credit.slot)
        << "a slot was written while the steps had it";
  const bool damaged = scenario_.checksums && damage_left_ > 0 && chance(10);
  damage_left_ -= damaged ? 1 : 0;
  coverage_.damaged += damaged ? 1 : 0;
  node.ring.at(write.credit.slot)[wire.sender] = damaged ? protocol::kUnspecified : write.header.id;
  wire.far->on_frame(write.header, !damaged, now_);
}

void World::fence_far_end(Wire& wire) {
  wire.far = nullptr;
  receivers_[wire.receiver].collector->disconnect(wire.sender, now_);
}

void World::take_actions(ReceivingNode& node) const {
  const auto actions = std::exchange(node.collector->actions(), {});
  for (const Earlier& earlier : actions.earlier) node.ledger.add(earlier.tally);
  for (const protocol::Gap& gap : actions.gaps) node.ledger.add(gap.reason, gap.ids.count);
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
  if (unread != node.jobs.end() && chance(2)) {
    const auto& [frame, slot] = unread->arrival;
    for (std::size_t band = 0; band < senders_.size(); ++band) {
      const bool filled = (frame.missing_bands >> band & 1U) != 0;
      EXPECT_EQ(node.ring[slot][band], filled ? std::nullopt : std::optional(frame.id)) << "wrong bytes";
    }
    // As a recording does that has been taken up again.
    if (std::ranges::find(node.disk, frame.id, &FrameStamp::id) == node.disk.end())
      node.disk.push_back(frame);
    unread->read = true;
    node.collector->on_slot_free(slot);
  } else if (unread != node.jobs.begin() &&
             (node.jobs.size() > scenario_.holds || node.collector->outcome())) {
    node.collector->on_frame_done(node.jobs.front().arrival.frame.id, "", now_);
    node.jobs.pop_front();
    ++node.ledger.completed;
  }
}

}  // namespace framewire::simulation
