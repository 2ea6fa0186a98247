#include "pipeline/engine/step/recording_sink.h"

#include <deque>
#include <variant>

#include "pipeline/base/core/log.h"
#include "pipeline/base/core/mailbox.h"
#include "pipeline/base/core/trace.h"
#include "pipeline/engine/step/running.h"

namespace framewire {
namespace {

/// Frames wait for their commit, and their slots with them, so a batch is not allowed to take long.
constexpr std::chrono::microseconds kLongestBatch(500);

class RecordingSink final : public FrameSink {
 public:
  /// `resumable` is the recorder again, or null.
  RecordingSink(std::string name, std::unique_ptr<Recorder> recorder, ResumableRecorder* resumable,
                RunControl& control, const RecordingOptions& options)
      : name_(std::move(name)),
        recorder_(std::move(recorder)),
        resumable_(resumable),
        control_(control),
        options_(options),
        held_(resumable != nullptr ? std::optional(resumable->take_recorded_before()) : std::nullopt),
        writes_ahead_(resumable != nullptr && resumable->writes_ahead()) {
    if (held_) guarded([this] { resumable_->check_earlier(0); });
    thread_ = start_thread(name_, [this] { run(); });
  }

  ~RecordingSink() override { let_thread_end(); }

  Downstream downstream() const override {
    if (!held_ || failed_) return {};
    const std::uint64_t floor = held_->ids.first_missing(options_.first_id);
    return {.earlier = ResumePoint{floor, {floor - options_.first_id, {}}, *held_, options_.sparse},
            .reached = held_->ids.end(),
            .sparse = options_.sparse,
            .given = held_->ids};
  }

  void take(FrameRef frame) override {
    post_withheld();
    work_.post(std::move(frame));
  }

  void skip(Range ids, const std::string& reason) override {
    if (!is_withheld(reason)) return work_.post(Gap{ids, reason});
    // They come one at a time, and are not worth waking the thread for.
    if (withheld_.ids.end() != ids.first || withheld_.reason != reason) {
      post_withheld();
      withheld_ = {{ids.first, 0}, reason};
    }
    withheld_.ids.count += ids.count;
  }

  void take_over(const ResumePoint& earlier) override {
    if (held_ && earlier.tally.completed > 0) work_.post(completed_earlier_ += earlier.tally.completed);
  }

  void note_change(const KeyChange& change) override { work_.post(std::make_unique<KeyChange>(change)); }

  void end() override {
    post_withheld();
    let_thread_end();
  }

  void finish() override {
    thread_.join();
    close(control_.outcome().status);
  }

  void conclude(const StreamEnd& end) override {
    if (std::exchange(concluded_, true)) return;
    const StreamEnd failed{Status::failed, false, end.completed, end.dropped, !disabled_by_.empty()};
    guarded([&] { recorder_->conclude(failed_ ? failed : end); });
  }

  void on_end_confirmed() override {
    if (held_) resumable_->forget_stream();
  }

  void describe(StepReport& report) const override {
    report.busy_s = std::max(report.busy_s, busy_seconds());
    report.disabled = disabled_by_;
    report.outputs = outputs();
    recorder_->describe(report);
  }

  double busy_seconds() const override {
    return std::max(busy_.seconds(), writes_ahead_ ? resumable_->writer_seconds() : 0);
  }

  std::optional<std::uint64_t> disabled_after() const override {
    return failed_ && options_.on_error == OnError::disable ? std::optional(done_.load()) : std::nullopt;
  }

  std::vector<StepReport::Output> outputs() const override { return recorder_->outputs(); }

 private:
  struct Gap {
    Range ids;
    std::string reason;
  };
  using Work = std::variant<FrameRef, Gap, std::uint64_t, std::unique_ptr<KeyChange>>;

  void post_withheld() {
    if (withheld_.ids.count > 0) work_.post(std::exchange(withheld_, {}));
  }

  void let_thread_end() {
    ended_ = true;
    waker_.wake();
  }

  void run() {
    while (true) {
      const bool ended = ended_;
      if (record_batch()) continue;
      if (ended && waiting_.empty()) return;
      waker_.sleep();
    }
  }

  /// Says whether any frames were waiting.
  bool record_batch() {
    batch_start_ = Clock::now();
    const SharedBusyClock::Work work(busy_, batch_start_);
    if (!(writes_ahead_ ? handle_written() : work_.drain([this](Work item) { handle(std::move(item)); })))
      return false;
    commit();
    return true;
  }

  /// Frames go to the recorder's threads as they come, and are recorded in their order once they are written.
  bool handle_written() {
    bool worked = work_.drain([this](Work item) { waiting_.push_back(std::move(item)); });
    for (begin_writes(); !waiting_.empty(); begin_writes()) {
      if (begun_ > 0 && frame_to_write(waiting_.front()) != nullptr && !resumable_->next_is_written()) break;
      handle(std::move(waiting_.front()));
      waiting_.pop_front();
      begun_ -= begun_ > 0 ? 1 : 0;
      worked = true;
    }
    return worked;
  }

  void begin_writes() {
    for (; begun_ < waiting_.size(); ++begun_) {
      const FrameRef* frame = frame_to_write(waiting_[begun_]);
      bool taken = frame == nullptr;
      if (!taken)
        guarded([&] { taken = resumable_->write_ahead(frame->stamp(), frame->data(), begun_ == 0, waker_); });
      if (!taken) return;
    }
  }

  const FrameRef* frame_to_write(const Work& item) const {
    const auto* frame = std::get_if<FrameRef>(&item);
    return frame == nullptr || stopped_writing_ || held_->ids.contains(frame->stamp().id) ? nullptr : frame;
  }

  void stop_writing() {
    if (writes_ahead_ && !std::exchange(stopped_writing_, true)) resumable_->stop_writing();
  }

  void handle(Work item) {
    if (auto* frame = std::get_if<FrameRef>(&item)) return record(std::move(*frame));
    if (std::holds_alternative<std::unique_ptr<KeyChange>>(item)) commit();
    if (failed_) return;
    const auto* gap = std::get_if<Gap>(&item);
    guarded([&] {
      if (const auto* change = std::get_if<std::unique_ptr<KeyChange>>(&item))
        return recorder_->note_change(**change);
      if (gap == nullptr) return resumable_->check_earlier(std::get<std::uint64_t>(item));
      if (held_ && !is_withheld(gap->reason)) resumable_->note_drop(gap->ids, gap->reason);
      recorder_->note_gap(gap->ids, gap->reason);
    });
  }

  Fate fate() const { return failed_ && options_.on_error == OnError::fail ? Fate::failed : Fate::completed; }

  void record(FrameRef frame) {
    if (failed_) return frame.settle(fate());
    // A peer may have written over it.
    if (stopped_writing_ || (control_.halted() && control_.outcome().failure.frames_lost)) {
      stop_writing();
      return frame.settle(Fate::failed);
    }
    if (held_ && held_->ids.contains(frame.stamp().id)) {
      ++done_;
      return frame.settle(Fate::completed);
    }
    const TraceRange trace(name_, frame.stamp().id);
    guarded([&] { recorder_->record(frame.stamp(), frame.data()); });
    uncommitted_.push_back(std::move(frame));
    if (failed_ || recorder_->wants_commit() || Clock::now() - batch_start_ > kLongestBatch) commit();
  }

  void commit() {
    if (!failed_ && !uncommitted_.empty()) guarded([this] { recorder_->commit(); });
    if (!failed_) done_ += uncommitted_.size();
    // At once, as the stream may go on for weeks.
    if (!disabled_by_.empty()) {
      close(Status::failed);
      conclude({Status::failed, false, done_});
    }
    for (FrameRef& frame : uncommitted_) frame.settle(fate());
    uncommitted_.clear();
    batch_start_ = Clock::now();
  }

  void close(Status status) {
    if (!std::exchange(closed_, true)) guarded([&] { recorder_->close(status); });
  }

  template <class Work>
  void guarded(Work work) {
    try {
      work();
    } catch (const std::exception& error) {
      failed_ = true;
      stop_writing();
      Failure failure = Failure::from(error);
      failure.message = name_ + ": " + failure.message;
      if (options_.on_error == OnError::fail) return control_.halt_with(std::move(failure));
      log::error("{}. The stream goes on without this step", failure.message);
      if (disabled_by_.empty()) disabled_by_ = error.what();
    }
  }

  std::string name_;
  std::unique_ptr<Recorder> recorder_;
  ResumableRecorder* resumable_;
  RunControl& control_;
  RecordingOptions options_;
  const std::optional<RecordedFrames> held_;
  const bool writes_ahead_;
  Waker waker_;
  Mailbox<Work> work_{waker_};
  /// These two are the engine's.
  Gap withheld_;
  std::uint64_t completed_earlier_ = 0;
  std::atomic<bool> ended_{false};
  /// With a recorder that writes ahead: what has come, and how much of it has been begun.
  std::deque<Work> waiting_;
  std::size_t begun_ = 0;
  bool stopped_writing_ = false;
  std::vector<FrameRef> uncommitted_;
  std::atomic<std::uint64_t> done_{0};
  TimePoint batch_start_;
  std::atomic<bool> failed_{false};
  bool closed_ = false;
  bool concluded_ = false;
  std::string disabled_by_;
  SharedBusyClock busy_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Sink> make_recording_sink(std::string name, std::unique_ptr<Recorder> recorder,
                                          RunControl& control) {
  return make_sink<RecordingSink>(std::move(name), std::move(recorder), nullptr, control, RecordingOptions{});
}

std::unique_ptr<Sink> make_resumable_sink(std::string name, std::unique_ptr<ResumableRecorder> recorder,
                                          RunControl& control, const RecordingOptions& options) {
  ResumableRecorder* resumable = recorder.get();
  return make_sink<RecordingSink>(std::move(name), std::move(recorder), resumable, control, options);
}

}  // namespace framewire
