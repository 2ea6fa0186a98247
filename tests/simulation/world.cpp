#include "tests/simulation/world.h"

#include <gtest/gtest.h>

namespace framewire::simulation {

Scenario::Scenario(std::mt19937& random)
    : frames(random() % 40),
      patience(random() % 4 == 0 ? Duration(2 * kTimeout) : std::chrono::minutes(10)),
      source_slots(1 + random() % 8),
      window(1 + random() % 8),
      slots(1 + random() % 5),
      checksums(random() % 3 == 0 ? protocol::Checksums::required : protocol::Checksums::off),
      deadline(random() % 2 == 0 ? Duration(std::chrono::milliseconds(300)) : std::chrono::minutes(10)),
      drop_incomplete(random() % 4 == 0),
      faults(random() % 7),
      slowness(random() % 4 == 0 ? 12 : 2) {
  stream.format = {{4, 5}, DType::u16};
  stream.first_id = random() % 2 == 0 ? 0 : (1ULL << 32) - random() % 40;
  stream.resumable = true;
  const auto kind = random() % 7;
  if (kind == 0) senders = 2 + random() % 3;
  if (kind == 1) receivers = 2 + random() % 2;
  if (random() % 3 == 0)
    on_full = random() % 2 == 0 ? protocol::OnFull::drop_oldest : protocol::OnFull::drop_newest;
  if (kind == 2 && on_full == protocol::OnFull::block) holds = random() % std::min(window, source_slots);
  has_relay = kind >= 5;
  if (kind != 4 && kind != 5) {
    if (has_relay && random() % 3 == 0) relay_on_full = protocol::OnFull::drop_oldest;
    return;
  }
  vetoes = random() % 3 != 0;
  if (on_full == protocol::OnFull::block) sum_of = 1 + random() % std::min(window, source_slots);
}

World::World(unsigned seed, Coverage& coverage)
    : random_(seed),
      coverage_(coverage),
      scenario_(random_),
      senders_(scenario_.senders + (scenario_.has_relay ? 1 : 0)),
      receivers_(scenario_.receivers + (scenario_.has_relay ? 1 : 0)),
      faults_left_(scenario_.faults) {
  if (seed % 4 == 3) scenario_.stream.fields = {{"angle", DType::f64}};
  for (std::size_t index = 0; index < senders_.size(); ++index) {
    for (std::size_t target = 0; target < scenario_.receivers; ++target)
      senders_[index].targets.push_back(scenario_.has_relay ? index : target);
  }
  for (std::size_t index = 0; index < scenario_.senders; ++index) boot_sender(index, scenario_.stream);
  for (std::size_t index = 0; index < receivers_.size(); ++index) boot_receiver(index);
}

void World::run() {
  SCOPED_TRACE(testing::Message() << scenario_.senders << " senders, " << scenario_.receivers
                                  << " receivers, relay " << scenario_.has_relay << ", vetoes "
                                  << scenario_.vetoes << ", sums of " << scenario_.sum_of << ", on_full "
                                  << static_cast<int>(scenario_.on_full) << " and "
                                  << static_cast<int>(scenario_.relay_on_full) << ", " << scenario_.faults
                                  << " faults");
  constexpr int kMostTurns = 40'000;
  for (int turn = 0; !is_over(); ++turn) {
    ASSERT_LT(turn, kMostTurns) << "no progress";
    now_ += std::chrono::microseconds(random_() % 10'000);
    if (faults_left_ > 0 && chance(60)) cause_fault();
    for (std::size_t index = 0; index < senders_.size(); ++index) turn_sender(index);
    for (std::size_t index = 0; index < receivers_.size(); ++index) turn_receiver(index);
    if (loss_reported_) start_all_again();
    wires_.remove_if([](const Wire& wire) { return wire.near == nullptr && wire.far == nullptr; });
    if (testing::Test::HasFailure() || is_moot_) return;
  }
  for (std::size_t index = 0; index < scenario_.senders; ++index) {
    SendingNode& node = senders_[index];
    note_end_of_life(node);
    EXPECT_EQ(node.ledger.total(), scenario_.frames);
    coverage_.resent += node.distributor->resent();
    coverage_.failovers += node.distributor->possibly_duplicated();
    coverage_.dropped += node.dropped.size();
  }
  if (scenario_.has_bands()) return check_band_accounts();
  scenario_.receivers > 1 ? check_shares() : check_accounts();
}

bool World::is_over() const {
  const auto has_ended = [&](const ReceivingNode& node) {
    return scenario_.holds > 0 ? !node.started : node.jobs.empty() && !node.collector->outcome();
  };
  return std::ranges::all_of(std::span(senders_).first(scenario_.senders),
                             [](const SendingNode& node) { return node.distributor->done(); }) &&
         std::ranges::all_of(receivers_, has_ended);
}

void World::cause_fault() {
  --faults_left_;
  const std::size_t sender = random_() % senders_.size();
  const std::size_t receiver = random_() % receivers_.size();
  switch (random_() % 9) {
    case 0:
      return restart_receiver(receiver);
    case 1:
      return restart_sender(sender % scenario_.senders);
    case 2:
      senders_[sender].frozen_until = later();
      return;
    case 3:
      receivers_[receiver].frozen_until = later();
      return;
    case 4:
      lose_tail(scenario_.has_relay ? 1 : receiver);
      [[fallthrough]];
    case 5:
      return restart_several();
    default:
      for (Wire& wire : wires_) {
        if (wire.sender != sender || (wire.receiver != receiver && !scenario_.has_relay)) continue;
        wire.cut = true;
        // Either end may learn of it at once, or only by the silence.
        if (wire.near != nullptr && chance(2)) wire.near->lose({"cut"});
        if (wire.far != nullptr && chance(2)) wire.far->lose({"cut"});
      }
  }
}

TimePoint World::later() { return now_ + std::chrono::milliseconds(random_() % 3500); }

/// Some return only after a timeout or more.
void World::restart_several() {
  ++coverage_.joint_restarts;
  for (std::size_t index = 0; index < scenario_.senders; ++index) {
    if (!chance(4)) restart_sender(index);
    if (chance(4)) senders_[index].frozen_until = later();
  }
  for (std::size_t index = 0; index < receivers_.size(); ++index) {
    if (!chance(4)) restart_receiver(index);
    if (chance(3)) receivers_[index].frozen_until = later();
  }
}

void World::restart_sender(std::size_t index) {
  const auto has_said_bye = [](const protocol::Distributor::Receiver& peer) {
    return peer.state == protocol::Distributor::Receiver::State::finished ||
           (peer.machine && peer.machine->state() == protocol::Machine::State::done);
  };
  // From then on, a restart is a second run.
  if (std::ranges::any_of(senders_[index].distributor->receivers(), has_said_bye)) return;
  trace("restart of sender", index);
  ++senders_[index].restarts;
  ++coverage_.restarts;
  note_end_of_life(senders_[index]);
  boot_sender(index, scenario_.stream);
}

void World::restart_receiver(std::size_t index) {
  trace("restart of receiver", index);
  ++receivers_[index].restarts;
  ++coverage_.restarts;
  coverage_.gated_relay_restarts +=
      is_relay(receivers_[index]) && scenario_.is_gated() && receivers_[index].started ? 1 : 0;
  boot_receiver(index);
}

void World::lose_tail(std::size_t index) {
  ReceivingNode& node = receivers_[index];
  const auto has_ended = [](const ReceivingNode& one) {
    return one.final_ledger || one.collector->outcome();
  };
  if (node.disk.records.empty() || std::ranges::any_of(receivers_, has_ended)) return;
  node.disk.records.resize(random_() % node.disk.records.size());
  trace("a file is cut to", node.disk.records.size());
  // Where the sender's count can show the loss, the bookmark may have gone back in time with the file.
  const bool is_plain = receivers_.size() == 1 && !scenario_.is_gated() && !scenario_.has_bands();
  node.disk.lost_frames |= !is_plain || chance(2);
  node.loss_is_untold = any_tail_lost_ = true;
  restart_receiver(index);
}

/// What the message asks the user to do.
void World::start_all_again() {
  EXPECT_TRUE(any_tail_lost_) << "a loss was reported where there was none";
  ++coverage_.tails_reported;
  loss_reported_ = false;
  for (std::size_t index = 0; index < scenario_.senders; ++index) {
    ++senders_[index].restarts;
    note_end_of_life(senders_[index]);
    boot_sender(index, scenario_.stream);
  }
  for (std::size_t index = 0; index < receivers_.size(); ++index) {
    receivers_[index].final_ledger.reset();
    restart_receiver(index);
  }
}

}  // namespace framewire::simulation
