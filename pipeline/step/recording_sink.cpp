#include "pipeline/step/recording_sink.h"

#include "pipeline/core/log.h"
#include "pipeline/core/mailbox.h"
#include "pipeline/core/trace.h"

namespace framewire {
namespace {

/// Frames wait for their commit, and their slots with them, so a batch is not allowed to take long.
constexpr std::chrono::microseconds kLongestBatch(500);

class RecordingSink final : public Sink {
 public:
  RecordingSink(std::string name, std::unique_ptr<Recorder> recorder, RunControl& control,
                const RecordingOptions& options)
      : name_(std::move(name)),
        recorder_(std::move(recorder)),
        control_(control),
        options_(options),
        held_(recorder_->take_recorded_before()),
        thread_(start_thread(name_, [this] { run(); })) {}

  ~RecordingSink() override { RecordingSink::end(); }

  Downstream downstream() const override {
    if (!held_) return {};
    const std::uint64_t floor = held_->ids.first_missing(options_.first_id);
    return {Earlier{floor, {floor - options_.first_id, {}}, *held_}, 0, false, held_->ids.end(),
            options_.sparse};
  }

  void take(FrameRef frame) override { frames_.post(std::move(frame)); }

  void end() override {
    ended_ = true;
    waker_.wake();
  }

  void finish() override {
    thread_.join();
    close(control_.outcome().status);
  }

  void on_end_confirmed() override { recorder_->forget_stream(); }

  void describe(StepReport& report) const override {
    report.busy_s = std::max(report.busy_s, busy_.seconds());
    report.disabled = disabled_by_;
    if (!disabled_by_.empty()) report.frames = committed_;
    recorder_->describe(report);
  }

  double busy_seconds() const override { return busy_.seconds(); }

 private:
  void run() {
    while (true) {
      const bool ended = ended_;
      if (record_batch()) continue;
      if (ended) return;
      waker_.sleep();
    }
  }

  /// Says whether any frames were waiting.
  bool record_batch() {
    batch_start_ = Clock::now();
    const SharedBusyClock::Work work(busy_, batch_start_);
    if (!frames_.drain([this](FrameRef frame) { record(std::move(frame)); })) return false;
    commit();
    return true;
  }

  Fate fate() const { return failed_ && options_.on_error == OnError::fail ? Fate::failed : Fate::completed; }

  void record(FrameRef frame) {
    if (failed_ || (held_ && held_->ids.contains(frame.stamp().id))) return frame.settle(fate());
    const TraceRange trace(name_, frame.stamp().id);
    guarded([&] { recorder_->record(frame.stamp(), frame.data()); });
    uncommitted_.push_back(std::move(frame));
    if (recorder_->wants_commit() || Clock::now() - batch_start_ > kLongestBatch) commit();
  }

  void commit() {
    if (!failed_ && !uncommitted_.empty()) guarded([this] { recorder_->commit(); });
    if (!failed_) committed_ += uncommitted_.size();
    // At once, as the stream may go on for weeks.
    if (!disabled_by_.empty()) close(Status::failed);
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
      Failure failure = Failure::from(error);
      failure.message = name_ + ": " + failure.message;
      if (options_.on_error == OnError::fail) return control_.halt_with(std::move(failure));
      log::error("{}. The stream goes on without this step", failure.message);
      if (disabled_by_.empty()) disabled_by_ = error.what();
    }
  }

  std::string name_;
  std::unique_ptr<Recorder> recorder_;
  RunControl& control_;
  RecordingOptions options_;
  const std::optional<RecordedFrames> held_;
  Waker waker_;
  Mailbox<FrameRef> frames_{waker_};
  std::atomic<bool> ended_{false};
  std::vector<FrameRef> uncommitted_;
  std::uint64_t committed_ = 0;
  TimePoint batch_start_;
  bool failed_ = false;
  bool closed_ = false;
  std::string disabled_by_;
  SharedBusyClock busy_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Sink> make_recording_sink(std::string name, std::unique_ptr<Recorder> recorder,
                                          RunControl& control, const RecordingOptions& options) {
  return std::make_unique<RecordingSink>(std::move(name), std::move(recorder), control, options);
}

}  // namespace framewire
