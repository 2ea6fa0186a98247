#include <gtest/gtest.h>

#include "tests/simulation/world.h"

namespace framewire::simulation {

using protocol::Dealer;

void World::boot_sender(std::size_t index) {
  for (Wire& wire : wires_) {
    if (wire.sender == index) wire.near = nullptr;
  }
  StreamInfo stream = scenario_.stream;
  stream.identity = {7, index};
  const auto band =
      scenario_.has_bands() ? std::optional(protocol::Band{static_cast<std::uint16_t>(index)}) : std::nullopt;
  SendingNode& node = senders_[index];
  node.dealer = std::make_unique<Dealer>(
      stream,
      protocol::DealerOptions{scenario_.receivers, scenario_.window, scenario_.source_slots,
                              scenario_.on_full, scenario_.checksums, band, kTimeout, next_number_++});
  node.ring.assign(scenario_.source_slots, std::nullopt);
  node.next_id.reset();
  node.ledger = {};
}

void World::turn_sender(std::size_t index) {
  SendingNode& node = senders_[index];
  Dealer& dealer = *node.dealer;
  if (now_ < node.frozen_until) return;
  for (std::size_t peer = 0; peer < receivers_.size(); ++peer) {
    if (dealer.receivers()[peer].state == Dealer::Receiver::State::absent && !dealer.done() && chance(10))
      wires_.push_back({index, peer, &dealer.connect(peer, next_number_++, now_)});
  }
  for (Wire& wire : wires_) {
    if (wire.sender == index && wire.near != nullptr) turn_near_end(wire);
  }
  if (chance(2)) produce(node);
  dealer.advance(now_);
  ASSERT_FALSE(dealer.failure()) << dealer.failure().value_or(Failure{}).message;

  std::size_t unsettled = 0;
  for (Wire& wire : wires_) {
    if (wire.sender != index || wire.near == nullptr) continue;
    unsettled += wire.near->unsettled();
    for (auto& message : std::exchange(wire.near->outbox(), {})) wire.forward.push_back(std::move(message));
    for (const auto& write : std::exchange(wire.near->writes(), {})) wire.unread.push_back(write);
    if (!wire.near->closed()) continue;
    wire.near = nullptr;
    dealer.disconnect(wire.receiver);
  }
  EXPECT_LE(unsettled, scenario_.window);
  for (const Dealer::Settlement& settlement : std::exchange(dealer.settlements(), {})) {
    const auto id = std::exchange(node.ring.at(settlement.slot), std::nullopt);
    ASSERT_TRUE(id) << "a slot was settled twice";
    node.ledger.add(settlement.fate, 1);
    (settlement.fate.empty() ? node.completed : node.dropped).insert(id.value_or(0));
  }
}

void World::produce(SendingNode& node) const {
  const std::uint64_t first = scenario_.stream.first_id;
  if (!node.next_id) {
    if (node.dealer->serving() == 0) return;
    const Earlier earlier = node.dealer->earlier();
    node.next_id = earlier.floor;
    node.ledger.dropped = earlier.tally.dropped;
    node.ledger.completed = earlier.floor - first - node.ledger.total();
    node.dealer->pass_floor(earlier.floor);
  }
  if (*node.next_id == first + scenario_.frames) return node.dealer->end({});
  const auto slot = std::ranges::find(node.ring, std::optional<std::uint64_t>());
  if (slot == node.ring.end()) return;
  *slot = node.next_id;
  node.dealer->offer({(*node.next_id)++, 0}, static_cast<std::uint32_t>(slot - node.ring.begin()));
}

void World::turn_near_end(Wire& wire) {
  SendingNode& node = senders_[wire.sender];
  if (chance(3)) node.dealer->on_attached(wire.receiver);
  for (; !wire.cut && !wire.back.empty() && !chance(3); wire.back.pop_front()) {
    if (const auto* credits = std::get_if<protocol::Credits>(&wire.back.front().body)) {
      for (const protocol::Credit& credit : credits->credits) wire.credits[credit.number] = credit.slot;
    }
    wire.near->on_message(wire.back.front(), now_);
  }
  if (!wire.unread.empty() && chance(2)) {
    const auto& write = wire.unread.front();
    EXPECT_EQ(node.ring.at(write.source_slot), write.header.id) << "a slot was reused while the link read it";
    wire.written.push_back(write.header.credit);
    wire.flying.push_back(write);
    wire.unread.pop_front();
  }
  for (; !wire.written.empty() && chance(2); wire.written.pop_front())
    wire.near->on_written(wire.written.front());
  if (wire.admitted && wire.far == nullptr && wire.back.empty() && !wire.cut) wire.near->lose({"closed"});
}

}  // namespace framewire::simulation
