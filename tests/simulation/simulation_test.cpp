#include <gtest/gtest.h>

#include "pipeline/base/core/text.h"
#include "tests/simulation/world.h"

namespace framewire::simulation {
namespace {

unsigned setting(const char* name, unsigned usual) {
  const char* text = std::getenv(name);
  return static_cast<unsigned>(parse_integer(text != nullptr ? text : "").value_or(usual));
}

TEST(Simulation, EveryFrameIsAccountedForUnderAnySchedule) {
  const unsigned first = setting("FRAMEWIRE_FIRST_SEED", 0);
  const unsigned count =
      setting("FRAMEWIRE_SCHEDULES", setting("FRAMEWIRE_SANITIZED", 0) != 0 ? 300 : 10'000);
  Coverage reached;
  for (unsigned seed = first; seed < first + count && !HasFailure(); ++seed) {
    SCOPED_TRACE("FRAMEWIRE_FIRST_SEED=" + std::to_string(seed));
    EXPECT_NO_THROW(World(seed, reached).run());
  }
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
  for (const unsigned seed : {kRelaysDropsOutliveIt, kRelaysCountsFallShort, kLateReceiverHasAWaitingFrame}) {
    SCOPED_TRACE("FRAMEWIRE_FIRST_SEED=" + std::to_string(seed));
    Coverage reached;
    EXPECT_NO_THROW(World(seed, reached).run());
  }
}

}  // namespace
}  // namespace framewire::simulation
