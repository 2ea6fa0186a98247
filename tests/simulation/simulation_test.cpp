#include <gtest/gtest.h>

#include "tests/seeds.h"
#include "tests/simulation/world.h"

namespace framewire::simulation {
namespace {

TEST(Simulation, EveryFrameIsAccountedForUnderAnySchedule) {
  Coverage reached;
  const unsigned count = for_each_seed([&](unsigned seed) { World(seed, reached).run(); });
  if (HasFailure() || count < 300) return;
  for (const std::uint64_t times : {reached.resent, reached.duplicates, reached.failovers, reached.dropped,
                                    reached.incomplete, reached.damaged, reached.restarts}) {
    EXPECT_GT(times, count / 30);
  }
  for (const std::uint64_t times : {reached.joint_restarts, reached.late_shares, reached.gated_relay_restarts,
                                    reached.tails_sent_again, reached.tails_reported}) {
    EXPECT_GT(times, count / 300);
  }
}

TEST(Simulation, RareSchedules) {
  constexpr unsigned kRelaysDropsOutliveIt = 191'826;
  constexpr unsigned kRelaysCountsFallShort = 314'601;
  constexpr unsigned kLateReceiverHasAWaitingFrame = 342'729;
  constexpr unsigned kSenderHearsHalfAHistory = 324'987;
  constexpr unsigned kRelayRestartsBeforeItsSendersFloor = 955'395;
  for (const unsigned seed : {kRelaysDropsOutliveIt, kRelaysCountsFallShort, kLateReceiverHasAWaitingFrame,
                              kSenderHearsHalfAHistory, kRelayRestartsBeforeItsSendersFloor}) {
    SCOPED_TRACE("FRAMEWIRE_FIRST_SEED=" + std::to_string(seed));
    Coverage reached;
    EXPECT_NO_THROW(World(seed, reached).run());
  }
}

}  // namespace
}  // namespace framewire::simulation
