#pragma once

#include <deque>
#include <variant>

#include "pipeline/core/mailbox.h"
#include "pipeline/core/trace.h"
#include "pipeline/engine/assembly.h"
#include "pipeline/engine/dispatch/launcher.h"
#include "pipeline/engine/flow.h"
#include "pipeline/engine/gates.h"
#include "pipeline/engine/latency_histogram.h"
#include "pipeline/engine/preview/previewer.h"
#include "pipeline/engine/run_stream.h"

namespace framewire {

/// The engine's thread. It alone touches the graph, the lanes and the ledger; other threads post events.
class Dispatcher final : public SourcePort, FrameRef::Owner, Flow::Driver {
 public:
  Dispatcher(Assembly& assembly, Source& source, const StepContext& context, const RunOptions& options,
             const Process& process);

  /// Returns when the source has closed and every frame is settled. By then each sink has had its end().
  void run(const StreamInfo& stream);
  /// Call before anything frees GPU memory, which would wait for ever on a doorbell that is armed.
  void stop_launchers();
  void describe(Report& report) const;
  const Ledger& ledger() const { return ledger_; }

  void publish(FrameStamp frame, std::uint32_t slot) override {
    events_.post(Arrival{frame, slot, Clock::now()});
  }
  void skip(Range ids, std::string reason) override { events_.post(Skipped{ids, std::move(reason)}); }
  void take_over(Earlier earlier) override { events_.post(std::make_unique<Earlier>(std::move(earlier))); }
  void close() override { events_.post(SourceClosed{}); }
  const Downstream& downstream() const override { return assembly_.downstream; }

 private:
  struct SourceClosed {};
  struct LoanReturned {};
  struct Skipped {
    Range ids;
    std::string reason;
  };
  struct Released {
    std::uint32_t lane;
    std::uint32_t tap;
    FrameRef::Part part;
    Verdict verdict;
  };

  /// The frame that has a lane, or with no slot a gate's last sum.
  struct Job {
    Arrival arrival{};
    Verdict verdict;
    /// The taps that have yet to give their verdict, and those that hold the lane and the slot.
    std::size_t taps_left = 0;
    std::size_t lane_holders_left = 0;
    std::size_t slot_readers_left = 0;
    TraceRange trace;

    bool is_flush() const { return arrival.slot == FramePlace::kSkip; }
    bool failed() const { return verdict.fate == Fate::failed; }
  };

  /// The one frame that the previewer reads. It is settled like any other; only its memory waits.
  struct Loan {
    std::uint32_t lane;
    bool reads_slot;
  };

  /// One that is not launched still waits its turn, so that frames stay in order.
  struct Queued {
    std::uint32_t lane;
    bool launched;
  };

  struct SegmentState {
    std::string label;
    /// One of the two, by where the segment runs.
    std::unique_ptr<Launcher> launcher;
    std::unique_ptr<Stream> cpu_stream;
    std::deque<Queued> queue;
    BusyClock busy;
    std::uint64_t frames = 0;
    bool failed = false;
  };

  void release(std::uint32_t lane, std::uint32_t tap, FrameRef::Part part, Fate fate,
               std::string reason) noexcept override {
    events_.post(Released{lane, tap, part, {fate, std::move(reason)}});
  }
  void admit(std::uint32_t slot, std::uint32_t lane) noexcept override;
  bool launch(std::size_t segment, std::uint32_t lane) noexcept override;
  void deliver(std::uint32_t lane) noexcept override;

  bool turn(Flow& flow);
  void handle(Flow& flow, const Arrival& arrival);
  void handle(Flow& flow, const Skipped& skipped);
  void handle(Flow& flow, const Released& released);
  void handle(Flow& flow, const std::unique_ptr<Earlier>& earlier);
  void handle(Flow& flow, SourceClosed closed);
  void handle(Flow& flow, LoanReturned returned);
  bool collect(Flow& flow, std::size_t segment);
  void on_segment_done(std::size_t segment, std::uint32_t lane);
  bool wind_down(Flow& flow);
  void fail_segment(std::size_t segment, const std::exception& error);
  void lend_to_previewer(std::uint32_t lane);
  void free_slot(const Job& job);
  void settle(std::uint32_t lane, bool reached_taps);
  void book(const Arrival& arrival, const Verdict& verdict);
  std::vector<StepWork> work_of_steps() const;
  void post_progress();
  void sleep();

  Assembly& assembly_;
  Source& source_;
  StepContext context_;
  const RunOptions& options_;
  std::shared_ptr<Waker> waker_;
  Mailbox<std::variant<SourceClosed, Arrival, Skipped, Released, std::unique_ptr<Earlier>, LoanReturned>>
      events_;
  std::vector<SegmentState> segments_;
  /// By slot, and by lane.
  std::vector<Arrival> arrivals_;
  std::vector<Job> jobs_;
  std::vector<std::uint32_t> freed_lanes_;
  std::uint32_t settling_lane_ = 0;
  Gates gates_;

  bool source_closed_ = false;
  bool sinks_ended_ = false;
  std::uint64_t arrived_ = 0;
  /// These three count jobs: the frames that arrived, and the flushes.
  std::uint64_t offered_ = 0;
  std::uint64_t delivered_ = 0;
  std::uint64_t settled_ = 0;
  std::vector<std::uint64_t> tap_frames_;
  Ledger ledger_;
  LatencyHistogram latency_;
  TimePoint first_arrival_;
  TimePoint last_end_;
  TimePoint stop_at_ = TimePoint::max();
  bool has_known_length_ = false;
  DispatchReport dispatch_;

  StatusBoard* board_;
  std::uint64_t slots_freed_ = 0;
  /// In use when this turn's work began. CPU steps run within a turn, so at its end the ring looks empty.
  std::uint64_t slots_at_turn_ = 0;
  LatencyBuckets latency_buckets_;
  Duration worst_latency_{};
  TimePoint last_post_;
  bool has_news_ = true;
  std::optional<Loan> loan_;
  /// Last, as its thread posts events.
  std::unique_ptr<Previewer> previewer_;
};

}  // namespace framewire
