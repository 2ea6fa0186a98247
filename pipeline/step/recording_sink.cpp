#include "pipeline/step/recording_sink.h"

#include "pipeline/core/mailbox.h"
#include "pipeline/core/trace.h"

namespace framewire {
namespace {

/// Frames wait for their commit, and their slots with them, so a batch is not allowed to take long.
constexpr std::chrono::microseconds kLongestBatch(500);

class RecordingSink final : public Sink {
 public:
  RecordingSink(std::string name, std::unique_ptr<Recorder> recorder, RunControl& control)
      : name_(std::move(name)),
        recorder_(std::move(recorder)),
        control_(control),
        thread_(start_thread(name_, [this] { run(); })) {}

  ~RecordingSink() override { RecordingSink::end(); }

  void take(FrameRef frame) override { frames_.post(std::move(frame)); }

  void end() override {
    ended_ = true;
    waker_.wake();
  }

  void finish() override {
    thread_.join();
    guarded([this] { recorder_->close(control_.outcome().status); });
  }

  void describe(StepReport& report) const override {
    report.busy_s = std::max(report.busy_s, to_seconds(busy_));
    recorder_->describe(report);
  }

 private:
  void run() {
    while (true) {
      const bool ended = ended_;
      const TimePoint start = Clock::now();
      batch_start_ = start;
      if (frames_.drain([this](FrameRef frame) { record(std::move(frame)); })) {
        commit();
        busy_ += Clock::now() - start;
      } else if (ended) {
        return;
      } else {
        waker_.sleep();
      }
    }
  }

  void record(FrameRef frame) {
    if (failed_) return;
    const TraceRange trace(name_, frame.stamp().id);
    guarded([&] { recorder_->record(frame.stamp(), frame.data()); });
    uncommitted_.push_back(std::move(frame));
    if (recorder_->wants_commit() || Clock::now() - batch_start_ > kLongestBatch) commit();
  }

  void commit() {
    if (!failed_ && !uncommitted_.empty()) guarded([this] { recorder_->commit(); });
    for (FrameRef& frame : uncommitted_) frame.settle(failed_ ? Fate::failed : Fate::completed);
    uncommitted_.clear();
    batch_start_ = Clock::now();
  }

  template <class Work>
  void guarded(Work work) {
    try {
      work();
    } catch (const std::exception& error) {
      failed_ = true;
      Failure failure = Failure::from(error);
      failure.message = name_ + ": " + failure.message;
      control_.halt_with(std::move(failure));
    }
  }

  std::string name_;
  std::unique_ptr<Recorder> recorder_;
  RunControl& control_;
  Waker waker_;
  Mailbox<FrameRef> frames_{waker_};
  std::atomic<bool> ended_{false};
  std::vector<FrameRef> uncommitted_;
  TimePoint batch_start_;
  bool failed_ = false;
  Duration busy_{};
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Sink> make_recording_sink(std::string name, std::unique_ptr<Recorder> recorder,
                                          RunControl& control) {
  return std::make_unique<RecordingSink>(std::move(name), std::move(recorder), control);
}

}  // namespace framewire
