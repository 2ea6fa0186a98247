#include <deque>

#include "pipeline/base/device/gpu.h"
#include "pipeline/engine/dispatch/batcher.h"
#include "pipeline/engine/dispatch/launcher.h"

namespace framewire {
namespace {

/// Learns of completion through CUDA host functions.
class CallbackLauncher final : public Launcher {
 public:
  explicit CallbackLauncher(const LauncherContext& context)
      : segment_(context.segment),
        lanes_(context.lanes),
        batcher_(segment_.batching(), [this](std::span<const Descriptor> frames) { start(frames); }) {
    for (Lane& lane : lanes_) lane.waker = &context.waker;
    for (std::size_t i = 0; i < streams_for(segment_); ++i)
      streams_.push_back(segment_.device().gpu()->make_gpu_stream());
  }

  void launch(const Descriptor& frame) override { batcher_.add(frame); }

  std::size_t poll() override {
    std::size_t done = 0;
    for (; !running_.empty() && running_.front()->done; running_.pop_front())
      done += running_.front()->frames;
    batcher_.on_done(done);
    callbacks_ += done;
    if (!running_.empty() && Clock::now() >= next_health_check_) {
      for (const auto& stream : streams_) stream->check_health();
      next_health_check_ = Clock::now() + kHealthCheckInterval;
    }
    return done;
  }

  void plan_sleep(SleepPlan& plan) override {
    if (!running_.empty()) plan.no_later_than(next_health_check_);
  }

  void describe(DispatchReport& report) const override {
    report.mode = "callback";
    report.callbacks += callbacks_;
    batcher_.count_into(report.launches);
  }

 private:
  /// A launch is followed in the lane of its first frame.
  struct Lane {
    std::atomic<bool> done{false};
    std::size_t frames = 0;
    Waker* waker = nullptr;
  };

  void start(std::span<const Descriptor> frames) {
    GpuStream& stream = *streams_[launches_++ % streams_.size()];
    Lane& lane = lanes_[frames.front().place.lane];
    lane.done = false;
    lane.frames = frames.size();
    segment_.enqueue_together(stream, frames);
    stream.call_on_host(&mark_done, &lane);
    if (running_.empty()) next_health_check_ = Clock::now() + kHealthCheckInterval;
    running_.push_back(&lane);
  }

  static void mark_done(void* argument) {
    auto* lane = static_cast<Lane*>(argument);
    lane->done = true;
    lane->waker->wake();
  }

  Segment& segment_;
  std::vector<Lane> lanes_;
  Batcher batcher_;
  std::vector<std::unique_ptr<GpuStream>> streams_;
  std::deque<Lane*> running_;
  TimePoint next_health_check_;
  std::uint64_t launches_ = 0;
  std::uint64_t callbacks_ = 0;
};

}  // namespace

std::unique_ptr<Launcher> make_callback_launcher(const LauncherContext& context) {
  return std::make_unique<CallbackLauncher>(context);
}

}  // namespace framewire
