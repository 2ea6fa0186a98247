#include <gtest/gtest.h>

#include "tests/simulation/world.h"

namespace framewire::simulation {

using protocol::Distributor;

void World::boot_sender(std::size_t index, const std::optional<StreamInfo>& given) {
  for (Wire& wire : wires_) {
    if (wire.sender == index) wire.near = nullptr;
  }
  SendingNode& node = senders_[index];
  node.distributor.reset();
  node.ring.assign(scenario_.source_slots, std::nullopt);
  node.first_served_at.reset();
  node.next_id.reset();
  node.ledger = {};
  if (!given) return;
  const bool relays = index >= scenario_.senders;
  StreamInfo stream = *given;
  stream.identity = {7, index};
  stream.gated = relays && scenario_.is_gated();
  const auto band =
      scenario_.has_bands() ? std::optional(protocol::Band{static_cast<std::uint16_t>(index)}) : std::nullopt;
  node.distributor = std::make_unique<Distributor>(
      stream, protocol::DistributorOptions{scenario_.receivers, scenario_.window, scenario_.source_slots,
                                           relays ? scenario_.relay_on_full : scenario_.on_full,
                                           scenario_.checksums, band, kTimeout, next_number_++});
}

void World::note_end_of_life(SendingNode& node) {
  node.possibly_duplicated += node.distributor->possibly_duplicated();
  const auto is_unheard = [](const Distributor::Receiver& peer) {
    return peer.state != Distributor::Receiver::State::finished && peer.frames == 0 &&
           !(peer.machine && peer.machine->ready());
  };
  node.dealt_blindly |=
      node.restarts > 0 && node.next_id && std::ranges::any_of(node.distributor->receivers(), is_unheard);
}

void World::turn_sender(std::size_t index) {
  SendingNode& node = senders_[index];
  const bool relays = index >= scenario_.senders;
  if (!node.distributor || now_ < node.frozen_until || (relays && now_ < receivers_.front().frozen_until))
    return;
  Distributor& distributor = *node.distributor;
  for (std::size_t peer = 0; peer < node.targets.size(); ++peer) {
    if (distributor.receivers()[peer].state == Distributor::Receiver::State::absent && !distributor.done() &&
        chance(10)) {
      wires_.push_back({index, node.targets[peer], peer, scenario_.has_bands() ? index : 0,
                        &distributor.connect(peer, next_number_++, now_)});
    }
  }
  for (Wire& wire : wires_) {
    if (wire.sender == index && wire.near != nullptr) turn_near_end(wire);
  }
  distributor.advance(now_);
  if (!relays && chance(2)) produce(node);
  if (const auto failure = distributor.failure()) {
    ASSERT_TRUE(failure->frames_lost) << failure->message;
    relays ? static_cast<void>(receivers_.front().failure = failure)
           : static_cast<void>(loss_reported_ = true);
    return;
  }
  take_senders_actions(index);
}

void World::take_senders_actions(std::size_t index) {
  SendingNode& node = senders_[index];
  Distributor& distributor = *node.distributor;
  std::size_t unsettled = 0;
  for (Wire& wire : wires_) {
    if (wire.sender != index || wire.near == nullptr) continue;
    unsettled += wire.near->unsettled();
    for (auto& message : std::exchange(wire.near->outbox(), {})) wire.forward.push_back(std::move(message));
    for (const auto& write : std::exchange(wire.near->writes(), {})) wire.unread.push_back(write);
    if (!wire.near->closed()) continue;
    wire.near = nullptr;
    distributor.disconnect(wire.target);
  }
  EXPECT_LE(unsettled, scenario_.window);
  for (const Distributor::Settlement& settlement : std::exchange(distributor.settlements(), {})) {
    const auto record = std::exchange(node.ring.at(settlement.slot), std::nullopt);
    if (!record) FAIL() << "a slot was settled twice";
    if (index >= scenario_.senders) settle(receivers_.front(), *record, settlement.fate);
    node.ledger.add(settlement.fate, 1);
    (settlement.fate.empty() || is_withheld(settlement.fate) ? node.completed : node.dropped)
        .insert(record->frame.id);
  }
}

/// As the endpoint decides it.
bool World::has_gathered(SendingNode& node) const {
  const Distributor& distributor = *node.distributor;
  if (distributor.serving() == 0) return false;
  const Duration waited = now_ - node.first_served_at.emplace(node.first_served_at.value_or(now_));
  if (distributor.serving() == node.targets.size()) {
    coverage_.late_shares += waited > kTimeout ? 1 : 0;
    return true;
  }
  return waited >= (distributor.lacks_a_share() ? scenario_.patience : Duration(kTimeout));
}

void World::produce(SendingNode& node) const {
  const std::uint64_t first = scenario_.stream.first_id;
  if (!node.next_id) {
    if (!has_gathered(node)) return;
    const ResumePoint earlier = settled_start(node.distributor->earlier(), first, scenario_.frames);
    node.next_id = earlier.floor;
    node.ledger = earlier.tally;
    node.distributor->take_over(earlier);
  }
  if (*node.next_id == first + scenario_.frames) return node.distributor->end({});
  const auto slot = std::ranges::find(node.ring, false, &std::optional<Record>::has_value);
  if (slot == node.ring.end()) return;
  const std::uint64_t id = (*node.next_id)++;
  *slot = {{id, 0}, {id}};
  node.distributor->offer(stamp_of(id), static_cast<std::uint32_t>(slot - node.ring.begin()));
}

void World::turn_near_end(Wire& wire) {
  SendingNode& node = senders_[wire.sender];
  if (chance(3)) node.distributor->on_attached(wire.target);
  for (; !wire.cut && !wire.back.empty() && !chance(3); wire.back.pop_front()) {
    if (const auto* credits = std::get_if<protocol::Credits>(&wire.back.front().body)) {
      for (const protocol::Credit& credit : credits->credits) wire.credits[credit.number] = credit.slot;
    }
    if (std::holds_alternative<protocol::Floor>(wire.back.front().body) && !wire.near->closed() &&
        wire.far != nullptr)
      receivers_[wire.receiver].loss_is_untold = false;
    trace(wire, "<-", wire.back.front().body);
    wire.near->on_message(wire.back.front(), now_);
  }
  if (!wire.unread.empty() && chance(2)) {
    const auto& write = wire.unread.front();
    const Record record = node.ring.at(write.source_slot).value_or(Record{{protocol::kUnspecified}});
    EXPECT_EQ(record.frame.id, write.header.id) << "a slot was reused while the link read it";
    wire.written.push_back(write.header.credit);
    wire.flying.emplace_back(write, record);
    wire.unread.pop_front();
  }
  for (; !wire.written.empty() && chance(2); wire.written.pop_front())
    wire.near->on_written(wire.written.front());
  if (wire.admitted && wire.far == nullptr && wire.back.empty() && !wire.cut) wire.near->lose({"closed"});
}

}  // namespace framewire::simulation
