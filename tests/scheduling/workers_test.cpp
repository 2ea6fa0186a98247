// Real threads, held at latches. A wait that runs out means that the engine does not do these things at once.
#include <gtest/gtest.h>

#include <condition_variable>

#include "framewire/transform.h"
#include "pipeline/engine/run_stream.h"
#include "tests/scheduling/steps.h"

namespace framewire::scheduling {
namespace {

constexpr std::uint32_t kLanes = 4;
constexpr std::uint64_t kFrames = 20;

/// Counts up, and lets threads wait for a count.
class Latch {
 public:
  void arrive() {
    const std::scoped_lock lock(mutex_);
    ++count_;
    changed_.notify_all();
  }
  bool reaches(std::uint64_t count, std::chrono::milliseconds patience = std::chrono::seconds(60)) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, patience, [&] { return count_ >= count; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t count_ = 0;
};

using Body = std::function<void(std::uint64_t id)>;

class Calling final : public TransformType {
 public:
  Calling(Body body, bool reentrant) : body_(std::move(body)), reentrant_(reentrant) {}

  std::string name() const override { return "calling"; }
  std::string summary() const override { return {}; }
  std::vector<Key> keys() const override { return {}; }
  Binding bind(const StepGroup& /*steps*/, const FrameFormat& /*input*/) const override {
    return {.reentrant = reentrant_};
  }
  std::unique_ptr<Transform> make(const StepGroup& /*steps*/, const FrameFormat& /*input*/,
                                  Device& /*device*/) const override {
    return std::make_unique<Call>(body_);
  }

 private:
  struct Call final : Transform {
    explicit Call(Body to_call) : body(std::move(to_call)) {}
    void launch(const Launch& launch) override { body(launch.frame.id); }
    Body body;
  };

  Body body_;
  bool reentrant_;
};

class Counting final : public SourceType {
 public:
  std::string name() const override { return "counting"; }
  std::string summary() const override { return {}; }
  std::vector<Key> keys() const override { return {}; }
  std::optional<FrameFormat> format(const StepConfig& /*config*/) const override { return one_number; }
  Placement placement(const StepConfig& /*config*/) const override { return Placement::host; }
  std::uint32_t slots(const StepConfig& /*config*/, const RingRequest& /*request*/) const override {
    return 2 * kLanes;
  }
  std::unique_ptr<Source> make(const StepConfig& config, const StepContext& context) const override {
    return make_filling_source(config.name, {.format = one_number, .expected_frames = kFrames}, std::nullopt,
                               std::make_unique<Blanks>(), context);
  }

 private:
  struct Blanks final : Filler {
    void prepare(const Ring& /*ring*/) override {}
    bool fill(std::uint64_t /*index*/, std::uint32_t /*slot*/) override { return true; }
  };
};

enum class Shape : std::uint8_t { branches, chain };

Report run_on_two_workers(RunControl& control, Shape shape, const Body& first, const Body& second,
                          bool reentrant = false) {
  const Counting source;
  const Calling one(first, reentrant);
  const Calling other(second, reentrant);
  const Registry registry;
  PipelineConfig config{&registry};
  config.settings.device.kind = DeviceChoice::Kind::cpu;
  config.settings.lanes = kLanes;
  config.steps = {
      {&source, "source"}, {&one, "first", 0}, {&other, "second", shape == Shape::chain ? 1U : 0U}};
  return run_stream(config, control, {.workers = workers_of(2)});
}

void run_on_two_workers(Shape shape, const Body& first, const Body& second, bool reentrant = false) {
  RunControl control;
  const Report report = run_on_two_workers(control, shape, first, second, reentrant);
  EXPECT_EQ(report.outcome.failure.message, "");
  EXPECT_EQ(report.frames.completed(), kFrames);
}

TEST(Workers, RunTwoBranchesAtOnce) {
  Latch inside;
  const auto meet = [&](std::uint64_t id) {
    inside.arrive();
    ASSERT_TRUE(inside.reaches(2 * (id + 1)));
  };
  run_on_two_workers(Shape::branches, meet, meet);
}

TEST(Workers, RunTwoStepsOfAChainAtOnce) {
  Latch inside;
  const auto meet_on = [&](std::uint64_t frame) {
    return [&inside, frame](std::uint64_t id) {
      if (id != frame) return;
      inside.arrive();
      ASSERT_TRUE(inside.reaches(2));
    };
  };
  run_on_two_workers(Shape::chain, meet_on(1), meet_on(0));
}

TEST(Workers, BlockedStepDelaysNoOtherBranchUntilTheLanesAreFull) {
  for (const bool reentrant : {false, true}) {
    Latch passed;
    const auto block = [&](std::uint64_t id) {
      ASSERT_TRUE(passed.reaches(kLanes));
      if (id == 0) {
        EXPECT_FALSE(passed.reaches(kLanes + 1, std::chrono::milliseconds(100))) << "a frame had no lane";
      }
    };
    run_on_two_workers(Shape::branches, block, [&](std::uint64_t /*id*/) { passed.arrive(); }, reentrant);
  }
}

TEST(Workers, GiveUpTheFramesThatWaitWhenTheStreamHalts) {
  RunControl control;
  Latch passed;
  std::uint64_t calls = 0;
  const auto halt = [&](std::uint64_t /*id*/) {
    ++calls;
    ASSERT_TRUE(passed.reaches(kLanes));
    control.halt_with({"it was cut short"});
  };
  const Report report =
      run_on_two_workers(control, Shape::branches, halt, [&](std::uint64_t /*id*/) { passed.arrive(); });
  EXPECT_EQ(calls, 1U);
  EXPECT_EQ(report.frames.dropped(), report.frames.offered() - 1);
}

}  // namespace
}  // namespace framewire::scheduling
