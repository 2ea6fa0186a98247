// The oracle: what the files hold, against every node's ledger.
#include <gtest/gtest.h>

#include "tests/simulation/world.h"

namespace framewire::simulation {
namespace {

/// As a report has it, in which withheld frames are completed.
Tally as_reported(const Tally& ledger) {
  Tally reported;
  for (const auto& [reason, frames] : ledger.dropped) reported.add(is_withheld(reason) ? "" : reason, frames);
  reported.completed += ledger.completed;
  return reported;
}

std::string text_of(const Tally& ledger) {
  return std::to_string(ledger.completed) + " " + testing::PrintToString(ledger.dropped);
}

}  // namespace

void World::check_accounts() const {
  const SendingNode& sender = senders_.front();
  const Tally ledger = as_reported(sender.ledger);
  for (const ReceivingNode& node : receivers_) {
    ASSERT_TRUE(node.final_ledger);
    EXPECT_EQ(text_of(as_reported(node.final_ledger.value_or(Tally{}))), text_of(ledger));
  }
  std::set<std::uint64_t> recorded;
  const std::vector<Record>& records = receivers_.back().disk.records;
  for (const Record& record : records) {
    EXPECT_TRUE(record.members.size() == scenario_.sum_of || &record == &records.back()) << "a short sum";
    for (const std::uint64_t id : record.members)
      EXPECT_TRUE(recorded.insert(id).second) << id << " is there twice";
  }
  std::uint64_t vetoed = 0;
  for (std::uint64_t id = scenario_.stream.first_id; id < scenario_.stream.first_id + scenario_.frames; ++id)
    vetoed += scenario_.is_vetoed(id) ? 1 : 0;
  coverage_.tails_sent_again += any_tail_lost_ ? 1 : 0;
  // A frame that was dropped may be one that would have been vetoed.
  const std::uint64_t dropped = ledger.total() - ledger.completed;
  // If both ends die while a gap is still on its way, behind a later frame, its frames are taken for vetoed.
  const bool gap_may_be_lost = scenario_.vetoes && scenario_.on_full != protocol::OnFull::block &&
                               sender.restarts > 0 && receivers_.front().restarts > 0;
  EXPECT_TRUE(ledger.completed <= recorded.size() + vetoed || gap_may_be_lost) << ledger.completed;
  EXPECT_GE(ledger.completed + std::min(dropped, vetoed), recorded.size() + vetoed);
  if (sender.restarts == 0) {
    for (const std::uint64_t id : sender.dropped) EXPECT_FALSE(recorded.contains(id)) << id;
    for (const std::uint64_t id : sender.completed)
      EXPECT_NE(recorded.contains(id), scenario_.is_vetoed(id)) << id;
  }
  if (scenario_.on_full == protocol::OnFull::block && scenario_.relay_on_full == protocol::OnFull::block) {
    EXPECT_EQ(dropped, 0);
    // A frame may overtake the floor that shows a loss, and the lost ones then follow it, each under its own
    // ID.
    const bool sent_again_after_a_failure = any_tail_lost_ && receivers_.back().restarts > 1;
    EXPECT_TRUE(sent_again_after_a_failure ||
                std::ranges::is_sorted(records, {}, [](const Record& record) { return record.frame.id; }));
  }
}

void World::check_shares() const {
  const SendingNode& sender = senders_.front();
  // Nobody can know of that.
  if (std::ranges::any_of(receivers_, &ReceivingNode::loss_is_untold)) return;
  std::multiset<std::uint64_t> recorded;
  for (const ReceivingNode& node : receivers_) {
    for (const Record& record : node.disk.records) recorded.insert(record.frame.id);
  }
  const std::set<std::uint64_t> unique(recorded.begin(), recorded.end());
  if (!sender.dealt_blindly) {
    EXPECT_LE(recorded.size() - unique.size(), sender.possibly_duplicated);
  }
  // One life may drop a frame that another has delivered to a receiver which was away.
  if (sender.restarts > 0 && scenario_.on_full != protocol::OnFull::block) return;
  EXPECT_EQ(unique.size(), sender.ledger.completed);
  for (const std::uint64_t id : sender.dropped) EXPECT_FALSE(unique.contains(id)) << id;
}

void World::check_band_accounts() const {
  const ReceivingNode& receiver = receivers_.front();
  const bool any_restart = receiver.restarts > 0 || std::ranges::any_of(senders_, &SendingNode::restarts);
  const bool nothing_excused = scenario_.deadline > kTimeout &&
                               scenario_.on_full == protocol::OnFull::block &&
                               !receiver.began_without_a_band && (!any_tail_lost_ || receiver.restarts <= 2);
  std::vector<std::uint64_t> frames_with(senders_.size());
  for (const auto& [frame, members, missing_bands] : receiver.disk.records) {
    coverage_.incomplete += missing_bands != 0 ? 1 : 0;
    EXPECT_TRUE(missing_bands == 0 || (!nothing_excused && !scenario_.drop_incomplete)) << frame.id;
    for (std::size_t band = 0; band < senders_.size(); ++band) {
      const bool missing = (missing_bands >> band & 1U) != 0;
      frames_with[band] += missing ? 0 : 1;
      if (any_restart) continue;
      EXPECT_NE(senders_[band].completed.contains(frame.id), missing) << frame.id << " of band " << band;
    }
  }
  for (std::size_t band = 0; band < senders_.size() && !any_tail_lost_; ++band) {
    const SendingNode& sender = senders_[band];
    // Before it hears of them, a sender may drop frames that the one before it has delivered.
    const bool may_drop_again = sender.restarts > 0 && scenario_.on_full != protocol::OnFull::block;
    EXPECT_LE(sender.ledger.completed, frames_with[band]) << "band " << band;
    EXPECT_TRUE(sender.ledger.completed == frames_with[band] || may_drop_again) << "band " << band;
  }
  ASSERT_TRUE(receiver.final_ledger);
  const Tally ledger = receiver.final_ledger.value_or(Tally{});
  EXPECT_EQ(ledger.total(), scenario_.frames);
  EXPECT_EQ(ledger.completed, receiver.disk.records.size());
  if (nothing_excused) {
    EXPECT_EQ(ledger.completed, scenario_.frames);
  }
}

}  // namespace framewire::simulation
