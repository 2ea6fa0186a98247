#include "pipeline/step/filling_source.h"

#include <fmt/core.h>

#include <vector>

#include "pipeline/core/trace.h"

namespace framewire {
namespace {

/// A source that was held up for longer than this starts its schedule afresh, and does not burst.
constexpr std::chrono::milliseconds kLongestCatchUp(100);

class FillingSource final : public Source {
 public:
  FillingSource(std::string name, StreamInfo stream, std::optional<double> rate,
                std::unique_ptr<Filler> filler, const StepContext& context)
      : name_(std::move(name)),
        stream_(std::move(stream)),
        period_(rate ? from_seconds(1 / *rate) : Duration::zero()),
        filler_(std::move(filler)),
        context_(context),
        waker_(context.control.make_waker()) {}

  std::optional<StreamInfo> await_stream() override { return stream_; }

  void start(const Ring& ring, SourcePort& port) override {
    filler_->prepare(ring);
    slot_taken_ = std::vector<std::atomic<bool>>(ring.slots());
    thread_ = context_.pollers.start(name_, [this, &port] {
      try {
        run(port);
      } catch (const std::exception& error) {
        Failure failure = Failure::from(error);
        failure.message = name_ + ": " + failure.message;
        context_.control.stop_with(std::move(failure));
      }
      port.close();
    });
  }

  void on_slot_free(std::uint32_t slot) override {
    slot_taken_[slot] = false;
    if (awaited_slot_ == slot) waker_->wake();
  }

  void finish() override {
    if (thread_.joinable()) thread_.join();
    filler_.reset();
  }

  void describe(StepReport& report) const override { report.busy_s = to_seconds(busy_); }

 private:
  void run(SourcePort& port) {
    TimePoint due = Clock::now();
    for (std::uint64_t index = 0; !stream_.expected_frames || index < *stream_.expected_frames; ++index) {
      const auto slot = static_cast<std::uint32_t>(index % slot_taken_.size());
      if (!await_turn(slot, due)) return;
      const FrameStamp frame{stream_.first_id + index, utc_now_ns()};
      const TimePoint start = Clock::now();
      if (const TraceRange trace(name_, frame.id); !filler_->fill(index, slot))
        return check_ended_whole(index);
      busy_ += Clock::now() - start;
      slot_taken_[slot] = true;
      port.publish(frame, slot);
      due = std::max(due, start - kLongestCatchUp) + period_;
    }
  }

  void check_ended_whole(std::uint64_t frames) const {
    if (!stream_.expected_frames || context_.control.stopping()) return;
    throw InputError(fmt::format(
        "its input ended after {} of the {} frames asked for; check what feeds it, or lower 'frames'", frames,
        *stream_.expected_frames));
  }

  /// Returns false if the stream is stopping.
  bool await_turn(std::uint32_t slot, TimePoint due) {
    awaited_slot_ = slot;
    Spinner spinner(context_.pollers.busy_poll());
    while (!context_.control.stopping()) {
      const bool taken = slot_taken_[slot];
      if (!taken && Clock::now() >= due) return true;
      if (!spinner.should_sleep(false)) continue;
      SleepPlan plan;
      if (!taken) plan.no_later_than(due);
      waker_->sleep(std::move(plan));
    }
    return false;
  }

  std::string name_;
  StreamInfo stream_;
  Duration period_;
  std::unique_ptr<Filler> filler_;
  StepContext context_;
  std::shared_ptr<Waker> waker_;
  std::vector<std::atomic<bool>> slot_taken_;
  std::atomic<std::uint32_t> awaited_slot_{0};
  Duration busy_{};
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Source> make_filling_source(std::string name, StreamInfo stream, std::optional<double> rate,
                                            std::unique_ptr<Filler> filler, const StepContext& context) {
  return std::make_unique<FillingSource>(std::move(name), std::move(stream), rate, std::move(filler),
                                         context);
}

}  // namespace framewire
