#include <deque>

#include "pipeline/base/device/gpu.h"
#include "pipeline/engine/dispatch/launcher.h"

namespace framewire {
namespace {

/// How many launches are queued ahead, and how few may be left before there are more.
constexpr std::uint64_t kAhead = 32;
constexpr std::uint64_t kLowWater = 16;
/// Work that waits for a doorbell blocks whatever synchronises the GPU, such as another thread's
/// cudaFree. So it is released after this long without a frame.
constexpr std::chrono::milliseconds kIdleLimit(100);

/// In pinned memory. Both count launches from 1, modulo 2^32.
struct Signals {
  alignas(128) std::atomic<std::uint32_t> bell;
  alignas(128) std::atomic<std::uint32_t> done;
};

bool has_reached(std::uint32_t counter, std::uint64_t launch) {
  return static_cast<std::int32_t>(counter - static_cast<std::uint32_t>(launch)) >= 0;
}

/// Queues work ahead of its frame, behind a wait on a word of host memory. A frame then starts with one
/// store.
///
/// The engine's thread writes descriptors, rings, and reads the done word; it never calls CUDA, so nothing
/// can keep it from ringing. A second thread does the queueing, as far ahead as the first allows.
class DoorbellLauncher final : public Launcher {
 public:
  explicit DoorbellLauncher(const LauncherContext& context)
      : segment_(context.segment),
        engine_waker_(context.waker),
        lanes_(context.lanes),
        capacity_(context.lanes + 2 * kAhead),
        memory_(segment_.device().allocate(sizeof(Signals) + capacity_ * sizeof(Descriptor), Memory::pinned,
                                           false)),
        signals_(*memory_.as<Signals>()),
        descriptors_(reinterpret_cast<Descriptor*>(&signals_ + 1)),
        stream_(segment_.device().gpu()->make_gpu_stream()),
        thread_(context.pollers.start("doorbell",
                                      [this, spin = context.pollers.busy_poll()] { queue_work(spin); })) {}

  ~DoorbellLauncher() override {
    release_unused();
    closing_ = true;
    queuer_waker_.wake();
  }

  void launch(const Descriptor& frame) override {
    descriptor(++rung_) = frame;
    const bool was_queued = queued_ >= rung_;
    signals_.bell = static_cast<std::uint32_t>(rung_);
    ++(was_queued ? in_time_ : late_);
    if (rung_ > allowed_) allow(rung_);
    running_.push_back(rung_);
    last_launch_ = Clock::now();
    streaming_ = true;
  }

  std::size_t poll() override {
    if (failed_) std::rethrow_exception(error_);
    const std::uint32_t done_word = signals_.done;
    std::size_t done = 0;
    for (; !running_.empty() && has_reached(done_word, running_.front()); running_.pop_front()) ++done;
    if (done > 0 || !streaming_) return done;
    if (Clock::now() - last_launch_ > kIdleLimit) {
      release_unused();
    } else if (wants_more() && has_reached(done_word + static_cast<std::uint32_t>(kAhead), rung_)) {
      allow(rung_ + kAhead);
    }
    return 0;
  }

  void plan_sleep(SleepPlan& plan) override {
    if (!running_.empty()) plan.nap();
    if (streaming_) plan.no_later_than(last_launch_ + kIdleLimit + std::chrono::milliseconds(1));
  }

  void describe(DispatchReport& report) const override {
    report.mode = "doorbell";
    report.doorbells += in_time_;
    report.late_doorbells += late_;
    report.skipped_doorbells += skipped_ + (allowed_ - rung_);
    if (in_time_ + late_ > 0) report.launches[1] += in_time_ + late_;
  }

 private:
  Descriptor& descriptor(std::uint64_t launch) const { return descriptors_[launch % capacity_]; }

  /// Only between frames: under a backlog, plain launches are cheaper than waits that have already passed.
  bool wants_more() const { return running_.empty() && allowed_ < rung_ + kLowWater; }

  void allow(std::uint64_t launches) {
    allowed_ = launches;
    queuer_waker_.wake();
  }

  void release_unused() {
    for (; rung_ < allowed_; ++skipped_) descriptor(++rung_) = {};
    signals_.bell = static_cast<std::uint32_t>(rung_);
    streaming_ = false;
  }

  void queue_work(Duration busy_poll) noexcept {
    try {
      // It only needs to be awake under a backlog, so it does not spin through the gaps between frames.
      Spinner spinner(std::min<Duration>(busy_poll, std::chrono::microseconds(50)));
      while (!closing_) {
        const bool work = queued_ < allowed_;
        if (work) queue_next();
        if (spinner.should_sleep(work)) rest();
      }
    } catch (const std::exception&) {
      error_ = std::current_exception();
      failed_ = true;
      engine_waker_.wake();
    }
  }

  void queue_next() {
    const std::uint64_t launch = queued_ + 1;
    const auto word = static_cast<std::uint32_t>(launch);
    const std::uint32_t bell = signals_.bell;
    if (!has_reached(bell, launch)) {
      stream_->wait_for_word(&signals_.bell, word);
      segment_.enqueue_ahead(*stream_, &descriptor(launch));
    } else if (const Descriptor frame = descriptor(launch); !frame.place.skip()) {
      segment_.enqueue(*stream_, frame);
    }
    // Launches that are rung already share a signal, in batches small enough to keep lanes turning over.
    const bool next_is_rung = has_reached(bell, launch + 1);
    if (!next_is_rung || launch % std::clamp<std::uint64_t>(lanes_ / 4, 1, kLowWater) == 0) {
      stream_->write_word(&signals_.done, word);
    }
    queued_ = launch;
  }

  void rest() {
    if (has_reached(signals_.done, queued_)) {
      queuer_waker_.sleep();
      return;
    }
    // After a device fault the done word stops, and only the stream can say why.
    if (Clock::now() >= next_health_check_) {
      stream_->check_health();
      next_health_check_ = Clock::now() + kHealthCheckInterval;
    }
    SleepPlan plan;
    plan.no_later_than(next_health_check_);
    queuer_waker_.sleep(std::move(plan));
  }

  Segment& segment_;
  Waker& engine_waker_;
  std::uint64_t lanes_;
  std::uint64_t capacity_;
  Buffer memory_;
  Signals& signals_;
  Descriptor* descriptors_;
  std::unique_ptr<GpuStream> stream_;

  // The engine's thread's.
  std::uint64_t rung_ = 0;
  std::deque<std::uint64_t> running_;
  TimePoint last_launch_;
  bool streaming_ = false;
  std::uint64_t in_time_ = 0;
  std::uint64_t late_ = 0;
  std::uint64_t skipped_ = 0;

  std::atomic<std::uint64_t> allowed_{0};
  std::atomic<std::uint64_t> queued_{0};
  std::atomic<bool> closing_{false};
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
  TimePoint next_health_check_;
  Waker queuer_waker_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Launcher> make_doorbell_launcher(const LauncherContext& context) {
  return std::make_unique<DoorbellLauncher>(context);
}

}  // namespace framewire
