#include <deque>

#include "pipeline/base/device/fenced_batches.h"
#include "pipeline/engine/dispatch/launcher.h"

namespace framewire {
namespace {

// A fence costs as much as a small frame's launch, so small frames that arrive together share one.
constexpr std::size_t kBatchBytes = kMiB;
constexpr std::size_t kMaxBatchFrames = 16;

/// Learns of completion by asking after fences.
class PollingLauncher final : public Launcher {
 public:
  explicit PollingLauncher(const LauncherContext& context)
      : segment_(context.segment),
        batch_limit_(std::clamp<std::size_t>(kBatchBytes / segment_.largest_input(), 1, kMaxBatchFrames)),
        batches_(segment_.device(), streams_for(segment_), context.lanes) {}

  void launch(const Descriptor& frame) override {
    segment_.enqueue(batches_.stream(), frame);
    if (++unfenced_ == batch_limit_) batches_.close_batch(std::exchange(unfenced_, 0));
  }

  std::size_t poll() override {
    if (unfenced_ > 0) batches_.close_batch(std::exchange(unfenced_, 0));
    const std::size_t done = batches_.take_done();
    polled_ += done;
    return done;
  }

  void plan_sleep(SleepPlan& plan) override {
    if (!batches_.is_idle() || unfenced_ > 0) plan.nap();
  }

  void describe(DispatchReport& report) const override {
    report.mode = "poll";
    report.polled += polled_;
  }

 private:
  Segment& segment_;
  std::size_t batch_limit_;
  FencedBatches batches_;
  std::size_t unfenced_ = 0;
  std::uint64_t polled_ = 0;
};

}  // namespace

std::unique_ptr<Launcher> make_polling_launcher(const LauncherContext& context) {
  return std::make_unique<PollingLauncher>(context);
}

}  // namespace framewire
