#include <gmock/gmock.h>

#include "pipeline/engine/dispatch/launcher.h"
#include "pipeline/engine/pipeline.h"
#include "pipeline/engine/plan/planner.h"
#include "tests/scheduling/machine.h"
#include "tests/scheduling/steps.h"

namespace framewire::scheduling {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

/// The polling launcher of one step that takes 8 frames together, on a GPU that works only when told to.
class OneStep {
 public:
  OneStep(std::uint32_t lanes, bool source_on_gpu)
      : graph_(graph_of(lanes, source_on_gpu)),
        launcher_(make_polling_launcher({pipeline_.segments[0], lanes, waker_, pollers_})) {}

  /// A turn of the engine in which so many frames come.
  void give(std::uint32_t frames) {
    for (; frames > 0; --frames, ++next_id_) {
      const std::uint32_t lane = next_id_ % graph_.lanes;
      pipeline_.segments[0].begin(lane);
      launcher_->launch({{lane, lane}, next_id_});
    }
    EXPECT_EQ(launcher_->poll(), 0U);
  }

  /// Has the GPU do all that it was given, and returns how many frames the launcher then finds done.
  std::size_t work() {
    for (const auto& queue : machine_.busy_queues()) {
      for (; !queue->empty(); queue->pop_front()) queue->front()();
    }
    return launcher_->poll();
  }

  std::map<std::size_t, std::uint64_t> launches() const {
    DispatchReport report;
    launcher_->describe(report);
    return report.launches;
  }

  std::size_t busy_streams() { return machine_.busy_queues().size(); }
  const Witness& step() const { return witnesses_[1]; }

 private:
  static Graph graph_of(std::uint32_t lanes, bool source_on_gpu) {
    Dice dice(0);
    Graph graph(dice);
    graph.steps = {{.on_gpu = source_on_gpu}, {.kind = StepSpec::Kind::map, .on_gpu = true, .together = 8}};
    graph.slots = graph.lanes = lanes;
    return graph;
  }

  Graph graph_;
  std::vector<Witness> witnesses_{2};
  SimulatedSteps steps_{graph_, witnesses_};
  Machine machine_;
  Pipeline pipeline_{make_plan(steps_.config, {one_number, {}, std::vector{source_field}}, true), machine_};
  Waker waker_;
  Pollers pollers_{{}, Duration::zero()};
  std::unique_ptr<Launcher> launcher_;
  std::uint32_t next_id_ = 0;
};

TEST(Batching, AFrameThatFindsLittleUnderWayStartsAtOnce) {
  OneStep gpu(24, true);
  for (int round = 0; round < 20; ++round) {
    gpu.give(1);
    if (round % 2 == 1) gpu.give(1);
    EXPECT_EQ(gpu.work(), 1U + round % 2);
  }
  EXPECT_THAT(gpu.launches(), ElementsAre(Pair(1, 30)));
  EXPECT_THAT(gpu.step().batches, IsEmpty());
}

TEST(Batching, FramesAreHeldOnlyWhileTheGpuIsBusyAndKeepTheirOrder) {
  OneStep gpu(24, true);
  for (int frame = 0; frame < 13; ++frame) gpu.give(1);
  EXPECT_THAT(gpu.launches(), ElementsAre(Pair(1, 2), Pair(8, 1)));
  EXPECT_EQ(gpu.work(), 10U);
  EXPECT_THAT(gpu.step().batches, ElementsAre(8, 3));
  EXPECT_EQ(gpu.work(), 3U);
  ASSERT_EQ(gpu.step().readings.size(), 13U);
  EXPECT_TRUE(std::ranges::is_sorted(gpu.step().readings));
}

TEST(Batching, ACopyGetsAStreamOfItsOwnBeforeAnyFrameIsHeld) {
  OneStep gpu(32, false);
  for (int frame = 0; frame < 5; ++frame) gpu.give(1);
  EXPECT_EQ(gpu.busy_streams(), 3U);
  EXPECT_EQ(gpu.work(), 3U);
  EXPECT_THAT(gpu.step().batches, ElementsAre(2));
}

TEST(Batching, NoBatchTakesTheLanesThatKeepTheGpuBusy) {
  OneStep few(4, true);
  few.give(4);
  EXPECT_THAT(few.launches(), ElementsAre(Pair(1, 4)));
  OneStep more(12, true);
  more.give(10);
  EXPECT_THAT(more.launches(), ElementsAre(Pair(1, 2), Pair(4, 2)));
}

}  // namespace
}  // namespace framewire::scheduling
