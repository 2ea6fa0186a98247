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
  node.ring.assign(scenario_.slots, std::vector<std::optional<Record>>(scenario_.senders));
  node.jobs.clear();
  node.handed_on.clear();
  node.pile.clear();
  node.ledger = {};
  node.completed_earlier = 0;
  node.failure.reset();
  if (is_relay(node)) boot_sender(1, std::nullopt);
}

void World::turn_receiver(std::size_t index) {
  ReceivingNode& node = receivers_[index];
  protocol::Collector& collector = *node.collector;
  if (now_ < node.frozen_until) return;
  if (collector.stream() && !node.started && !node.failure && chance(3)) start_steps(node);
  for (Wire& wire : wires_) {
    if (wire.receiver == index) wire.admitted ? turn_far_end(wire) : admit(wire);
  }
  if (chance(scenario_.slowness) && !node.failure) process(node);
  collector.advance(now_);
  take_actions(node);
  conclude(node);
  for (Wire& wire : wires_) {
    if (wire.receiver != index || wire.far == nullptr) continue;
    for (auto& message : std::exchange(wire.far->outbox(), {})) wire.back.push_back(std::move(message));
    if (wire.far->closed()) fence_far_end(wire);
  }
  if (!collector.finished(now_)) return;
  coverage_.duplicates += collector.duplicates();
  boot_receiver(index);
}

void World::conclude(ReceivingNode& node) {
  protocol::Collector& collector = *node.collector;
  if (const auto& outcome = collector.outcome(); outcome && outcome->failure.frames_lost)
    node.failure = outcome->failure;
  if (node.failure) {
    collector.conclude({Status::failed, *node.failure}, now_);
  } else if (const auto& outcome = collector.outcome(); outcome && node.started && wind_down(node)) {
    // Of several receivers, one may lose the sender for good; and bands may be taken for a new stream.
    EXPECT_TRUE(outcome->status == Status::ok || receivers_.size() > 1 || node.replaced)
        << outcome->failure.message;
    // A band that comes back to a stream that is over has only a part of it to settle.
    if (outcome->status == Status::ok && (!node.final_ledger || node.ledger.total() == scenario_.frames))
      node.final_ledger = node.ledger;
    node.disk.finished |= outcome->status == Status::ok;
    collector.conclude(*outcome, now_);
  }
}

void World::admit(Wire& wire) {
  // The hello is not encoded here, so it has its fields already.
  if (!wire.forward.empty() && std::holds_alternative<protocol::Declaration>(wire.forward.front().body))
    wire.forward.pop_front();
  if (wire.cut || wire.forward.empty() || !chance(3)) return;
  protocol::Collector& collector = *receivers_[wire.receiver].collector;
  const protocol::Message first = wire.forward.front();
  const auto& hello = std::get<protocol::Hello>(first.body);
  const Admission admission = collector.judge(hello, now_);
  if (admission.action == Admission::Action::replace) {
    collector.stop_waiting("");
    receivers_[wire.receiver].replaced = true;
  }
  if (admission.action == Admission::Action::refuse) wire.back.push_back({first.epoch, admission.refusal});
  wire.admitted =
      admission.action == Admission::Action::refuse || admission.action == Admission::Action::join;
  if (admission.action != Admission::Action::join) return;
  for (Wire& old : wires_) {
    if (old.receiver != wire.receiver || old.sender != wire.sender || old.far == nullptr) continue;
    old.far->lose({"replaced"});
    fence_far_end(old);
  }
  trace(wire, "->", first.body);
  wire.far = &collector.connect(admission.sender, hello, first.epoch, now_);
  wire.forward.pop_front();
}

void World::turn_far_end(Wire& wire) {
  if (wire.far == nullptr) return;
  ReceivingNode& node = receivers_[wire.receiver];
  if (node.started && !wire.far_attached && chance(3)) {
    wire.far_attached = true;
    node.collector->on_attached(wire.band);
  }
  if (wire.cut) return;
  // Frames and messages overtake each other, as they do over TCP.
  if (!wire.flying.empty() && chance(2)) land_frame(wire);
  for (; !wire.forward.empty() && !chance(3); wire.forward.pop_front()) {
    trace(wire, "->", wire.forward.front().body);
    wire.far->on_message(wire.forward.front(), now_);
  }
  if (wire.near == nullptr && wire.forward.empty()) wire.far->lose({"closed"});
}

void World::land_frame(Wire& wire) {
  ReceivingNode& node = receivers_[wire.receiver];
  const auto [write, record] = wire.flying.front();
  wire.flying.pop_front();
  const auto credit = wire.credits.extract(write.header.credit);
  ASSERT_TRUE(credit && credit.mapped() == write.credit.slot) << "a slot was written without a credit";
  for (const ReceivingNode::Job& job : node.jobs)
    ASSERT_TRUE(job.read || job.arrival.slot != write.credit.slot)
        << "a slot was written while the steps had it";
  const bool damaged = scenario_.checksums != protocol::Checksums::off && damage_left_ > 0 && chance(10);
  damage_left_ -= damaged ? 1 : 0;
  coverage_.damaged += damaged ? 1 : 0;
  node.ring.at(write.credit.slot)[wire.band] = damaged ? Record{{protocol::kUnspecified}} : record;
  wire.far->on_frame(write.header, !damaged, now_);
}

void World::fence_far_end(Wire& wire) {
  wire.far = nullptr;
  receivers_[wire.receiver].collector->disconnect(wire.band, now_);
}

}  // namespace framewire::simulation
