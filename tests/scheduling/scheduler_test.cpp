#include <gtest/gtest.h>

#include "framewire/log.h"
#include "tests/scheduling/schedule.h"
#include "tests/seeds.h"

namespace framewire::scheduling {
namespace {

TEST(Scheduler, KeepsTheLedgerTheOrderAndEveryBufferUnderAnySchedule) {
  log::set_level(log::Level::error);
  Reached reached;
  const unsigned count = for_each_seed([&](unsigned seed) { Schedule(seed).run(reached); });
  if (HasFailure() || count < 300) return;
  for (const std::uint64_t times :
       {reached.failures, reached.stops, reached.drops, reached.short_sums, reached.overtakings,
        reached.joins, reached.key_changes, reached.batches}) {
    EXPECT_GT(times, count / 30);
  }
}

}  // namespace
}  // namespace framewire::scheduling
