#include "pipeline/step/filling_source.h"

#include <fmt/core.h>

#include <vector>

#include "pipeline/core/log.h"
#include "pipeline/core/trace.h"
#include "pipeline/step/resuming.h"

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
    ++slots_freed_;
    if (starved_) waker_->wake();
  }

  void finish() override {
    if (thread_.joinable()) thread_.join();
    filler_.reset();
  }

  Ending ending() const override {
    const bool interrupted = context_.control.outcome().status == Status::interrupted;
    return stream_.resumable && stream_.expected_frames && interrupted ? Ending::unconfirmed
                                                                       : Ending::confirmed;
  }

  void describe(StepReport& report) const override { report.busy_s = busy_.seconds(); }
  double busy_seconds() const override { return busy_.seconds(); }

 private:
  void run(SourcePort& port) {
    TimePoint due = Clock::now();
    takes_any_slot_ = port.downstream().shed_load || port.downstream().keeps_slots;
    for (std::uint64_t index = resume(port); index < stream_.expected_frames.value_or(UINT64_MAX); ++index) {
      const auto found = await_turn(index, due);
      if (!found) return;
      const std::uint32_t slot = *found;
      const FrameStamp frame{stream_.first_id + index, utc_now_ns()};
      const TimePoint start = Clock::now();
      {
        const SharedBusyClock::Work work(busy_, start);
        const TraceRange trace(name_, frame.id);
        if (!filler_->fill(index, slot)) return check_ended_whole(index);
      }
      slot_taken_[slot] = true;
      ++slots_filled_;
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

  /// Passes over the frames that every sink has already, and returns how many.
  std::uint64_t resume(SourcePort& port) const {
    if (!stream_.resumable) return 0;
    Earlier earlier = settled_start(port.downstream().earlier.value_or(Earlier{}), stream_.first_id,
                                    stream_.expected_frames.value_or(UINT64_MAX));
    const std::uint64_t frames = earlier.tally.total();
    if (frames == 0) return 0;
    log::info("{}: takes the stream up again at frame {}", name_, stream_.first_id + frames);
    port.take_over(std::move(earlier));
    return frames;
  }

  std::optional<std::uint32_t> free_slot_for(std::uint64_t index) const {
    std::optional<std::uint32_t> any;
    for (std::size_t i = 0; i < slot_taken_.size() && slots_filled_ - slots_freed_ < slot_taken_.size();
         ++i) {
      const auto slot = static_cast<std::uint32_t>((index + i) % slot_taken_.size());
      if (slot_taken_[slot]) continue;
      if (i == 0 || filler_->suits(index, slot)) return slot;
      if (takes_any_slot_ && !any) any = slot;
    }
    return any;
  }

  /// Returns nothing if the stream is stopping.
  std::optional<std::uint32_t> await_turn(std::uint64_t index, TimePoint due) {
    Spinner spinner(context_.pollers.busy_poll());
    while (!context_.control.stopping()) {
      const bool is_due = Clock::now() >= due;
      if (const auto slot = is_due ? free_slot_for(index) : std::nullopt) {
        if (starved_) starved_ = false;
        return slot;
      }
      if (!spinner.should_sleep(false)) continue;
      // Said before one more look, so that no slot is freed unnoticed.
      if (is_due && !starved_.exchange(true)) continue;
      SleepPlan plan;
      if (!is_due) plan.no_later_than(due);
      waker_->sleep(std::move(plan));
    }
    return std::nullopt;
  }

  std::string name_;
  StreamInfo stream_;
  Duration period_;
  std::unique_ptr<Filler> filler_;
  StepContext context_;
  std::shared_ptr<Waker> waker_;
  std::vector<std::atomic<bool>> slot_taken_;
  std::uint64_t slots_filled_ = 0;
  std::atomic<std::uint64_t> slots_freed_{0};
  std::atomic<bool> starved_{false};
  bool takes_any_slot_ = false;
  SharedBusyClock busy_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Source> make_filling_source(std::string name, StreamInfo stream, std::optional<double> rate,
                                            std::unique_ptr<Filler> filler, const StepContext& context) {
  return std::make_unique<FillingSource>(std::move(name), std::move(stream), rate, std::move(filler),
                                         context);
}

}  // namespace framewire
