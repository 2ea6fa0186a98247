#include <fmt/core.h>

#include <deque>
#include <vector>

#include "framewire/source.h"
#include "pipeline/base/core/log.h"
#include "pipeline/base/core/trace.h"
#include "pipeline/base/frame/resuming.h"
#include "pipeline/engine/step/early_filler.h"
#include "pipeline/engine/step/running.h"

namespace framewire {
namespace {

/// A source that was held up for longer than this starts its schedule afresh, and does not burst.
constexpr std::chrono::milliseconds kLongestCatchUp(100);

class FillingSource final : public FrameSource {
 public:
  FillingSource(std::string name, StreamInfo stream, std::optional<double> rate,
                std::unique_ptr<Filler> filler, const StepContext& context)
      : name_(std::move(name)),
        stream_(std::move(stream)),
        period_(rate ? from_seconds(1 / *rate) : Duration::zero()),
        filler_(std::move(filler)),
        early_(dynamic_cast<EarlyFiller*>(filler_.get())),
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
      if (early_ != nullptr) early_->abandon();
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
    if (filler_) summary_ = filler_->summary();
    filler_.reset();
  }

  Ending ending() const override {
    const bool interrupted = context_.control.outcome().status == Status::interrupted;
    return stream_.resumable && stream_.expected_frames && interrupted ? Ending::unconfirmed
                                                                       : Ending::confirmed;
  }

  void describe(StepReport& report) const override {
    report.busy_s = busy_.seconds();
    report.summary = summary_;
  }

  double busy_seconds() const override { return busy_.seconds(); }

 private:
  void run(SourcePort& port) {
    TimePoint due = Clock::now();
    takes_any_slot_ = port.downstream().shed_load || port.downstream().keeps_slots;
    for (std::uint64_t index = resume(port); index < length() && !context_.control.stopping();) {
      const Filler::Stretch stretch = stretch_at(index);
      const std::uint64_t end = index + stretch.count;
      if (!stretch.gap.empty())
        port.skip({stream_.first_id + std::exchange(index, end), stretch.count}, stretch.gap);
      for (; index < end; ++index) {
        if (!play(port, index, due)) return;
      }
    }
  }

  /// Says whether the stream goes on.
  bool play(SourcePort& port, std::uint64_t index, TimePoint& due) {
    const auto found = take_slot_in_turn(index, due);
    if (!found) return false;
    const std::uint32_t slot = *found;
    FrameStamp frame{stream_.first_id + index, utc_now_ns()};
    const TimePoint start = Clock::now();
    {
      const SharedBusyClock::Work work(busy_, start);
      const TraceRange trace(name_, frame.id);
      if (!filler_->fill(index, slot)) {
        check_ended_whole(index);
        return false;
      }
      frame = filler_->stamped(std::move(frame));
    }
    port.publish(frame, slot);
    due = std::max(due, start - kLongestCatchUp) + period_;
    return true;
  }

  /// The one in which the frame was begun, if it was. Returns nothing if the stream is stopping.
  std::optional<std::uint32_t> take_slot_in_turn(std::uint64_t index, TimePoint due) {
    begin_early(index, due);
    const bool was_begun = !begun_.empty();
    const auto slot = await_turn(index, due);
    if (!slot) return std::nullopt;
    if (!was_begun) begin_early(index, due);
    if (begun_.empty()) {
      take(*slot);
      return slot;
    }
    const std::uint32_t own = begun_.front();
    begun_.pop_front();
    return own;
  }

  /// Begins frames in the slots that are free, for as long as that does not hold up frame `index`.
  void begin_early(std::uint64_t index, TimePoint due) {
    if (early_ == nullptr || !early_->can_begin()) return;
    const SharedBusyClock::Work work(busy_, Clock::now());
    if (begun_.empty()) next_to_begin_ = index;
    while (next_to_begin_ < length() && early_->can_begin() && !context_.control.stopping()) {
      if (!begun_.empty() && early_->is_ready() && Clock::now() >= due) return;
      if (const Filler::Stretch stretch = stretch_at(next_to_begin_); !stretch.gap.empty()) {
        next_to_begin_ += stretch.count;
        continue;
      }
      const auto slot = free_slot_for(next_to_begin_);
      if (!slot || !early_->begin(next_to_begin_, *slot)) return;
      take(*slot);
      begun_.push_back(*slot);
      ++next_to_begin_;
    }
  }

  void take(std::uint32_t slot) {
    slot_taken_[slot] = true;
    ++slots_filled_;
  }

  /// An endless stream ends where IDs do.
  std::uint64_t length() const { return stream_.expected_frames.value_or(INT64_MAX - stream_.first_id); }

  Filler::Stretch stretch_at(std::uint64_t index) const {
    Filler::Stretch stretch = filler_->stretch_at(index);
    stretch.count = std::min(stretch.count, length() - index);
    return stretch;
  }

  void check_ended_whole(std::uint64_t frames) const {
    if (!stream_.expected_frames || context_.control.stopping()) return;
    throw InputError(fmt::format(
        "its input ended after {} of the {} frames asked for; check what feeds it, or lower 'frames'", frames,
        *stream_.expected_frames));
  }

  /// Passes over what every sink has already, and returns the index after that.
  std::uint64_t resume(SourcePort& port) const {
    if (!stream_.resumable || !port.downstream().earlier) return 0;
    const ResumePoint& sinks_have = *port.downstream().earlier;
    ResumePoint start =
        settled_start({sinks_have.floor, with_own_drops(sinks_have)}, stream_.first_id, length());
    std::uint64_t index = start.tally.total();
    if (index > 0) port.take_over(std::move(start));
    // A sink's floor is at its first gap. The gaps are told again, as one may not have been stored.
    std::uint64_t recorded = 0;
    while (index < length() && stream_.first_id + index < sinks_have.recorded.ids.end()) {
      const std::uint64_t id = stream_.first_id + index;
      const Filler::Stretch stretch = stretch_at(index);
      if (!stretch.gap.empty()) {
        port.skip({id, stretch.count}, stretch.gap);
        index += stretch.count;
        continue;
      }
      const std::uint64_t frames = std::min(stretch.count, sinks_have.recorded.ids.first_missing(id) - id);
      if (frames == 0) break;
      recorded += frames;
      index += frames;
    }
    if (recorded > 0) port.take_over({.tally = {.completed = recorded}, .next_id = stream_.first_id + index});
    if (index > 0) log::info("{}: takes the stream up again at frame {}", name_, stream_.first_id + index);
    return index;
  }

  /// The sinks' tally below their floor. They may not have heard of all the gaps there.
  Tally with_own_drops(const ResumePoint& sinks_have) const {
    const std::uint64_t end =
        std::min(length(), sinks_have.floor - std::min(sinks_have.floor, stream_.first_id));
    Tally own;
    for (std::uint64_t index = 0; index < end;) {
      const Filler::Stretch stretch = stretch_at(index);
      if (!stretch.gap.empty()) own.add(stretch.gap, std::min(stretch.count, end - index));
      index += stretch.count;
    }
    Tally tally = sinks_have.tally;
    for (const auto& [reason, frames] : own.dropped)
      tally.add(reason, frames - std::min(frames, tally.of(reason)));
    return tally;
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
      if (is_due && !begun_.empty()) return begun_.front();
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
  /// The same, if it is one.
  EarlyFiller* early_;
  /// The slots of the frames that it has begun, in their order.
  std::deque<std::uint32_t> begun_;
  std::uint64_t next_to_begin_ = 0;
  StepContext context_;
  std::shared_ptr<Waker> waker_;
  std::vector<std::atomic<bool>> slot_taken_;
  std::uint64_t slots_filled_ = 0;
  std::atomic<std::uint64_t> slots_freed_{0};
  std::atomic<bool> starved_{false};
  bool takes_any_slot_ = false;
  SharedBusyClock busy_;
  std::map<std::string, double> summary_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Source> make_filling_source(std::string name, StreamInfo stream, std::optional<double> rate,
                                            std::unique_ptr<Filler> filler, const StepContext& context) {
  return make_source<FillingSource>(std::move(name), std::move(stream), rate, std::move(filler), context);
}

}  // namespace framewire
