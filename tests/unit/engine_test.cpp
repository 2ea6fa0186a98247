#include <gmock/gmock.h>

#include <iostream>
#include <numeric>

#include "config/loader/load_config.h"
#include "framewire/sink.h"
#include "pipeline/base/device/gpu.h"
#include "pipeline/engine/run_stream.h"
#include "stages/builtin_steps.h"

namespace framewire {

void launch_kernel_that_traps(const Launch& launch, std::uint32_t slot);

namespace {

constexpr std::uint32_t kFaultySlot = 5;

class FaultyTransform final : public Transform {
 public:
  void launch(const Launch& launch) override {
#if FRAMEWIRE_WITH_CUDA
    if (launch.stream != nullptr) return launch_kernel_that_traps(launch, kFaultySlot);
#endif
    if (launch.frame.place.slot == kFaultySlot) throw RunError("it broke");
  }
};

/// A step from outside the project, as a user's would be.
class Faulty final : public TransformType {
 public:
  std::string name() const override { return "faulty"; }
  std::string summary() const override { return "Fails on one frame."; }
  std::vector<Key> keys() const override { return {}; }
  Binding bind(const StepGroup& /*steps*/, const FrameFormat& /*input*/) const override {
    return {.obeys_doorbell = true};
  }
  std::unique_ptr<Transform> make(const StepGroup& /*steps*/, const FrameFormat& /*input*/,
                                  Device& /*device*/) const override {
    return std::make_unique<FaultyTransform>();
  }
};

/// Interrupts its stream, as a signal would, while it closes or once it has been told how the stream ended.
class Interrupting final : public SinkType {
 public:
  enum class Moment : std::uint8_t { closing, concluding };

  Interrupting(Moment moment, StreamEnd& told) : moment_(moment), told_(told) {}

  std::string name() const override { return "interrupting"; }
  std::string summary() const override { return {}; }
  std::vector<Key> keys() const override { return {}; }
  SinkNeeds needs(const StepConfig& /*config*/) const override { return {}; }
  std::unique_ptr<Sink> make(const StepConfig& config, const StreamInfo& /*stream*/, const Ring& /*ring*/,
                             const StepContext& context) const override {
    return make_recording_sink(config.name, std::make_unique<Running>(*this, context.control),
                               context.control);
  }

 private:
  struct Running final : Recorder {
    Running(const Interrupting& its_type, RunControl& its_control) : type(its_type), control(its_control) {}
    void record(const FrameStamp& /*frame*/, const std::byte* /*data*/) override {}
    void commit() override {}
    void close(Status /*stream_status*/) override {
      if (type.moment_ == Moment::closing) control.interrupt();
    }
    void conclude(const StreamEnd& end) override {
      type.told_ = end;
      control.interrupt();
    }
    const Interrupting& type;
    RunControl& control;
  };

  Moment moment_;
  StreamEnd& told_;
};

Report run_config(const std::string& text, const RunOptions& options = {}) {
  Registry registry = builtin_steps();
  registry.add(std::make_unique<Faulty>());
  RunControl control;
  return run_stream(parse_config(text, "c.yaml", registry), control, options);
}

TEST(Engine, FinishesFramesInOrderWithAnyNumberOfLanes) {
  for (const char* lanes : {"1", "3", "64"}) {
    std::vector<std::uint64_t> ids;
    RunOptions options;
    options.on_frame_done = [&](const FinishedFrame& done) { ids.push_back(done.id); };
    run_config(std::string("{lanes: ") + lanes +
                   ", pipeline: [{type: generate, shape: 8x8, frames: 2000}, {type: bin}, {type: stats}]}",
               options);
    std::vector<std::uint64_t> expected(2000);
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_EQ(ids, expected);
  }
}

TEST(Engine, AccountsForEveryFrameWhenAStepFails) {
  const Report report =
      run_config("{device: cpu, pipeline: [{type: generate, shape: 8x8}, {type: faulty}, {type: stats}]}");
  EXPECT_EQ(report.outcome.status, Status::failed);
  EXPECT_THAT(report.outcome.failure.message, testing::HasSubstr("it broke"));
  EXPECT_EQ(report.frames.completed(), kFaultySlot);
  EXPECT_EQ(report.frames.dropped_by_reason().at("stream_failed"), report.frames.offered() - kFaultySlot);
}

TEST(Engine, ReportAgreesWithTheRecordingsWheneverASignalComes) {
  for (const auto& [moment, status] : {std::pair(Interrupting::Moment::closing, Status::interrupted),
                                       std::pair(Interrupting::Moment::concluding, Status::ok)}) {
    StreamEnd told{Status::failed};
    Registry registry = builtin_steps();
    registry.add(std::make_unique<Interrupting>(moment, told));
    RunControl control;
    const Report report = run_stream(
        parse_config(
            "{device: cpu, pipeline: [{type: generate, shape: 8x8, frames: 9}, {type: interrupting}]}",
            "c.yaml", registry),
        control, {});
    EXPECT_EQ(told.status, status);
    EXPECT_EQ(report.outcome.status, status);
    EXPECT_EQ(report.frames.completed(), 9U);
  }
}

class KernelFault : public testing::TestWithParam<std::string> {};

// In a process of its own, since a fault ruins the CUDA context.
TEST_P(KernelFault, EndsTheRunWithAReport) {
  if (count_gpus().count == 0) GTEST_SKIP() << count_gpus().reason;
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [] {
    const Report report = run_config(
        "{dispatch: " + GetParam() +
        ", pipeline: [{type: generate, shape: 8x8, memory: gpu, stamp: false, rate: 1000}, {type: faulty}]}");
    std::cerr << report.outcome.failure.message;
    ::_exit(report.frames.completed() <= kFaultySlot && report.frames.dropped() > 0 &&
                    report.frames.in_flight() == 0
                ? 0
                : 1);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "faulty: CUDA: .* failed: .*Likely cause: a kernel faulted");
}

INSTANTIATE_TEST_SUITE_P(With, KernelFault, testing::Values("callback", "poll", "doorbell"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace framewire
