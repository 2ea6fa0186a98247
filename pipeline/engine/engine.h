#pragma once

#include <memory>
#include <variant>

#include "pipeline/base/core/mailbox.h"
#include "pipeline/engine/graph/scheduler.h"
#include "pipeline/engine/run_stream.h"

namespace framewire {

/// The engine's thread. Sources, workers and sinks post events to it, and it alone gives them to the
/// Scheduler.
class Engine final : public SourcePort, FrameRef::Owner {
 public:
  Engine(Pipeline& pipeline, FrameSource& source, const StreamInfo& stream, const StepContext& context,
         const RunOptions& options, const Process& process);

  /// Returns when the source has closed and every frame is settled. By then each sink has had its end().
  void run();
  /// The same, with no thread of its own: `drive` is to call the function that it is given until
  /// is_finished(). That takes the events so far, and says whether anything has moved.
  void run_by_turns(const std::function<void(const std::function<bool()>& turn)>& drive);
  bool is_finished() const { return scheduler_.is_finished(); }
  /// Call before anything frees GPU memory, which would wait for ever on a doorbell that is armed.
  void stop_launchers() { runners_.stop_launchers(); }

  void describe(Report& report) const;
  const Ledger& ledger() const { return accounts_.ledger(); }

  void publish(const FrameStamp& frame, std::uint32_t slot) override;
  void skip(Range ids, std::string reason) override { events_.post(Skipped{ids, std::move(reason)}); }
  void take_over(ResumePoint earlier) override {
    events_.post(std::make_unique<ResumePoint>(std::move(earlier)));
  }
  void close() override { events_.post(SourceClosed{}); }
  const Downstream& downstream() const override { return pipeline_.downstream; }

 private:
  struct SourceClosed {};
  struct Published {
    Arrival arrival;
    std::uint32_t bytes;
  };
  struct Skipped {
    Range ids;
    std::string reason;
  };
  struct WorkerDone {
    std::size_t segment;
    std::uint32_t lane;
    bool failed;
  };
  struct SinkDone {
    FrameRef::Reader reader;
    std::optional<FrameOutcome> outcome;
    bool still_reads;
  };
  struct PreviewDone {
    std::uint32_t lane;
    bool reads_slot;
  };
  using Event = std::variant<SourceClosed, Published, Skipped, WorkerDone, SinkDone, PreviewDone,
                             std::unique_ptr<ResumePoint>>;

  void on_sink_done(FrameRef::Reader reader, std::optional<Fate> fate, std::string reason,
                    bool still_reads) noexcept override;

  bool turn(Flow& flow);
  void handle(Flow& flow, const Event& event);
  bool attend_to_live_keys(Flow& flow);
  void apply(LiveKeys::Request request);
  std::vector<StepWork> work_of_steps() const;
  void post_progress();
  void sleep();

  Pipeline& pipeline_;
  FrameSource& source_;
  StepContext context_;
  const RunOptions& options_;
  StatusBoard* board_;
  const std::uint64_t first_id_;
  const bool has_known_length_;
  const bool has_varying_length_;
  const std::size_t source_fields_;
  std::shared_ptr<Waker> waker_;
  Mailbox<Event> events_;
  Accounts accounts_;
  std::vector<KeyChange> changes_;
  TimePoint stop_at_ = TimePoint::max();
  TimePoint last_post_;
  bool has_news_ = true;
  /// After the mailbox, as their threads post events.
  Runners runners_;
  std::unique_ptr<Previewer> previewer_;
  Scheduler scheduler_;
};

}  // namespace framewire
