#include "tests/simulation/world.h"

#include <gtest/gtest.h>

namespace framewire::simulation {

Scenario::Scenario(std::mt19937& random)
    : frames(random() % 40),
      source_slots(1 + random() % 8),
      window(1 + random() % 8),
      slots(1 + random() % 5),
      checksums(random() % 3 == 0),
      deadline(random() % 2 == 0 ? Duration(std::chrono::milliseconds(300)) : std::chrono::minutes(10)),
      drop_incomplete(random() % 4 == 0),
      faults(random() % 7),
      slowness(random() % 4 == 0 ? 12 : 2) {
  stream.format = {{4, 5}, DType::u16};
  stream.first_id = random() % 2 == 0 ? 0 : (1ULL << 32) - random() % 40;
  const auto kind = random() % 4;
  if (kind == 0) senders = 2 + random() % 3;
  if (kind == 1) receivers = 2 + random() % 2;
  if (random() % 3 == 0)
    on_full = random() % 2 == 0 ? protocol::OnFull::drop_oldest : protocol::OnFull::drop_newest;
  if (kind == 2 && on_full == protocol::OnFull::block) holds = random() % std::min(window, source_slots);
}

World::World(unsigned seed, Coverage& coverage)
    : random_(seed),
      coverage_(coverage),
      scenario_(random_),
      senders_(scenario_.senders),
      receivers_(scenario_.receivers),
      faults_left_(scenario_.faults) {
  for (std::size_t index = 0; index < senders_.size(); ++index) boot_sender(index);
  for (std::size_t index = 0; index < receivers_.size(); ++index) boot_receiver(index);
}

void World::run() {
  SCOPED_TRACE(testing::Message() << scenario_.senders << " senders, " << scenario_.receivers
                                  << " receivers, on_full " << static_cast<int>(scenario_.on_full) << ", "
                                  << scenario_.faults << " faults");
  constexpr int kMostTurns = 30'000;
  for (int turn = 0; !is_over(); ++turn) {
    ASSERT_LT(turn, kMostTurns) << "no progress";
    now_ += std::chrono::microseconds(random_() % 10'000);
    if (faults_left_ > 0 && chance(60)) cause_fault();
    for (std::size_t index = 0; index < senders_.size(); ++index) turn_sender(index);
    for (std::size_t index = 0; index < receivers_.size(); ++index) turn_receiver(index);
    wires_.remove_if([](const Wire& wire) { return wire.near == nullptr && wire.far == nullptr; });
    if (testing::Test::HasFailure()) return;
  }
  for (const SendingNode& node : senders_) {
    EXPECT_EQ(node.ledger.total(), scenario_.frames);
    coverage_.resent += node.dealer->resent();
    coverage_.failovers += node.dealer->possibly_duplicated();
    coverage_.dropped += node.dropped.size();
  }
  scenario_.has_bands() ? check_band_accounts() : check_accounts();
}

bool World::is_over() const {
  const auto has_ended = [](const ReceivingNode& node) {
    return node.jobs.empty() && !node.collector->outcome();
  };
  return std::ranges::all_of(senders_, [](const SendingNode& node) { return node.dealer->done(); }) &&
         std::ranges::all_of(receivers_, [&](const ReceivingNode& node) {
           return scenario_.holds > 0 ? !node.started : has_ended(node);
         });
}

void World::cause_fault() {
  --faults_left_;
  const std::size_t sender = random_() % senders_.size();
  const std::size_t receiver = random_() % receivers_.size();
  const TimePoint thaw = now_ + std::chrono::milliseconds(random_() % 2500);
  const auto has_said_bye = [](const protocol::Dealer::Receiver& peer) {
    return peer.state == protocol::Dealer::Receiver::State::finished ||
           (peer.machine && peer.machine->state() == protocol::Machine::State::done);
  };
  switch (random_() % 6) {
    case 0:
      ++receivers_[receiver].restarts;
      ++coverage_.restarts;
      return boot_receiver(receiver);
    case 1:
      // From then on, a restart is a second run.
      if (std::ranges::any_of(senders_[sender].dealer->receivers(), has_said_bye)) return;
      ++senders_[sender].restarts;
      ++coverage_.restarts;
      return boot_sender(sender);
    case 2:
      senders_[sender].frozen_until = thaw;
      return;
    case 3:
      receivers_[receiver].frozen_until = thaw;
      return;
    default:
      for (Wire& wire : wires_) {
        if (wire.sender != sender || wire.receiver != receiver) continue;
        wire.cut = true;
        // Either end may learn of it at once, or only by the silence.
        if (wire.near != nullptr && chance(2)) wire.near->lose({"cut"});
        if (wire.far != nullptr && chance(2)) wire.far->lose({"cut"});
      }
  }
}

void World::check_accounts() const {
  const SendingNode& sender = senders_.front();
  std::multiset<std::uint64_t> recorded;
  for (const ReceivingNode& node : receivers_) {
    for (const FrameStamp& frame : node.disk) recorded.insert(frame.id);
  }
  const std::set<std::uint64_t> unique(recorded.begin(), recorded.end());
  EXPECT_TRUE(std::ranges::includes(unique, sender.completed) ||
              (sender.restarts > 0 && !sender.dropped.empty()));
  // A sender that dies with drops that it has not announced leaves its successor to decide again.
  if (sender.restarts > 0 && scenario_.on_full != protocol::OnFull::block) return;
  EXPECT_EQ(unique.size(), sender.ledger.completed);
  for (const std::uint64_t id : sender.dropped) EXPECT_FALSE(unique.contains(id)) << id;
  if (receivers_.size() > 1) {
    if (sender.restarts == 0) {
      EXPECT_LE(recorded.size() - unique.size(), sender.dealer->possibly_duplicated());
    }
    return;
  }
  EXPECT_TRUE(std::ranges::is_sorted(receivers_[0].disk, {}, &FrameStamp::id));
  EXPECT_TRUE(receivers_[0].final_ledger == sender.ledger) << "the ledgers differ";
}

void World::check_band_accounts() const {
  const ReceivingNode& receiver = receivers_.front();
  const bool any_restart = receiver.restarts > 0 || std::ranges::any_of(senders_, &SendingNode::restarts);
  const bool nothing_excused = scenario_.deadline > kTimeout &&
                               scenario_.on_full == protocol::OnFull::block && !receiver.began_without_a_band;
  if (nothing_excused) {
    EXPECT_EQ(receiver.disk.size(), scenario_.frames);
  }
  for (const FrameStamp& frame : receiver.disk) {
    coverage_.incomplete += frame.missing_bands != 0 ? 1 : 0;
    EXPECT_TRUE(frame.missing_bands == 0 || (!nothing_excused && !scenario_.drop_incomplete)) << frame.id;
    for (std::size_t band = 0; band < senders_.size() && !any_restart && !receiver.began_without_a_band;
         ++band) {
      const bool missing = (frame.missing_bands >> band & 1U) != 0;
      EXPECT_NE(senders_[band].completed.contains(frame.id), missing) << frame.id << " of band " << band;
    }
  }
  ASSERT_TRUE(receiver.final_ledger);
  EXPECT_EQ(receiver.final_ledger.value_or(Tally{}).total(), scenario_.frames);
}

}  // namespace framewire::simulation
