#include <deque>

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
        batch_limit_(std::clamp<std::size_t>(kBatchBytes / segment_.largest_input(), 1, kMaxBatchFrames)) {
    for (std::size_t i = 0; i < streams_for(segment_); ++i)
      streams_.push_back(segment_.device().make_stream());
    for (std::size_t i = 0; i < context.lanes; ++i) spare_fences_.push_back(segment_.device().make_fence());
  }

  void launch(const Descriptor& frame) override {
    segment_.enqueue(current_stream(), frame);
    if (++unfenced_ == batch_limit_) fence_batch();
  }

  std::size_t poll() override {
    if (unfenced_ > 0) fence_batch();
    std::size_t done = 0;
    for (; !running_.empty() && running_.front().fence->reached(); running_.pop_front()) {
      done += running_.front().frames;
      spare_fences_.push_back(std::move(running_.front().fence));
    }
    polled_ += done;
    return done;
  }

  void plan_sleep(SleepPlan& plan) override {
    if (!running_.empty() || unfenced_ > 0) plan.nap();
  }

  void describe(DispatchReport& report) const override {
    report.mode = "poll";
    report.polled += polled_;
  }

 private:
  struct Batch {
    std::size_t frames;
    std::unique_ptr<Fence> fence;
  };

  Stream& current_stream() { return *streams_[batches_ % streams_.size()]; }

  void fence_batch() {
    current_stream().record(*spare_fences_.back());
    running_.push_back({std::exchange(unfenced_, 0), std::move(spare_fences_.back())});
    spare_fences_.pop_back();
    ++batches_;
  }

  Segment& segment_;
  std::size_t batch_limit_;
  std::vector<std::unique_ptr<Fence>> spare_fences_;
  std::deque<Batch> running_;
  std::vector<std::unique_ptr<Stream>> streams_;
  std::size_t unfenced_ = 0;
  std::uint64_t batches_ = 0;
  std::uint64_t polled_ = 0;
};

}  // namespace

std::unique_ptr<Launcher> make_polling_launcher(const LauncherContext& context) {
  return std::make_unique<PollingLauncher>(context);
}

}  // namespace framewire
