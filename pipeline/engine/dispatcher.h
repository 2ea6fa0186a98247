#pragma once

#include <deque>
#include <variant>

#include "pipeline/core/mailbox.h"
#include "pipeline/core/trace.h"
#include "pipeline/engine/assembly.h"
#include "pipeline/engine/dispatch/launcher.h"
#include "pipeline/engine/flow.h"
#include "pipeline/engine/latency_histogram.h"
#include "pipeline/engine/run_stream.h"

namespace framewire {

/// The engine's thread. It alone touches the graph, the lanes and the ledger; other threads post events.
class Dispatcher final : public SourcePort, FrameRef::Owner, Flow::Driver {
 public:
  Dispatcher(Assembly& assembly, Source& source, const StepContext& context, const RunOptions& options);

  /// Returns when the source has closed and every frame is settled. By then each sink has had its end().
  void run();
  /// Call before anything frees GPU memory, which would wait for ever on a doorbell that is armed.
  void stop_launchers();
  void describe(Report& report) const;

  void publish(FrameStamp frame, std::uint32_t slot) override {
    events_.post(Arrival{frame, slot, Clock::now()});
  }
  void skip(Range ids, std::string reason) override { events_.post(Skipped{ids, std::move(reason)}); }
  void close() override { events_.post(SourceClosed{}); }

 private:
  /// A frame that is complete in its slot.
  struct Arrival {
    FrameStamp frame;
    std::uint32_t slot = 0;
    TimePoint time;
  };
  struct SourceClosed {};
  struct Skipped {
    Range ids;
    std::string reason;
  };
  struct Released {
    std::uint32_t lane;
    std::uint32_t tap;
    Fate fate;
  };

  /// The frame that has a lane.
  struct Job {
    Arrival arrival{};
    Fate fate = Fate::completed;
    std::size_t taps_left = 0;
    std::size_t slot_readers_left = 0;
    TraceRange trace;
  };

  struct SegmentState {
    std::string label;
    /// One of the two, by where the segment runs.
    std::unique_ptr<Launcher> launcher;
    std::unique_ptr<Stream> cpu_stream;
    std::deque<std::uint32_t> running_lanes;
    BusyClock busy;
    std::uint64_t frames = 0;
    bool failed = false;
  };

  void release(std::uint32_t lane, std::uint32_t tap, Fate fate) noexcept override {
    events_.post(Released{lane, tap, fate});
  }
  void admit(std::uint32_t slot, std::uint32_t lane) noexcept override;
  bool launch(std::size_t segment, std::uint32_t lane) noexcept override;
  void deliver(std::uint32_t lane) noexcept override;

  bool turn(Flow& flow);
  void handle(Flow& flow, const Arrival& arrival);
  void handle(Flow& flow, const Skipped& skipped);
  void handle(Flow& flow, const Released& released);
  void handle(Flow& flow, SourceClosed closed);
  bool collect(Flow& flow, std::size_t segment);
  void fail_segment(std::size_t segment, const std::exception& error);
  void free_slot(const Job& job);
  void settle(std::uint32_t lane);
  void sleep();

  Assembly& assembly_;
  Source& source_;
  StepContext context_;
  const RunOptions& options_;
  std::shared_ptr<Waker> waker_;
  Mailbox<std::variant<SourceClosed, Arrival, Skipped, Released>> events_;
  std::vector<SegmentState> segments_;
  /// By slot, and by lane.
  std::vector<Arrival> arrivals_;
  std::vector<Job> jobs_;
  std::vector<std::uint32_t> settled_lanes_;

  bool source_closed_ = false;
  bool sinks_ended_ = false;
  std::uint64_t arrived_ = 0;
  std::uint64_t delivered_ = 0;
  std::uint64_t settled_ = 0;
  std::vector<std::uint64_t> tap_frames_;
  Ledger ledger_;
  LatencyHistogram latency_;
  TimePoint first_arrival_;
  TimePoint last_end_;
  TimePoint stop_at_ = TimePoint::max();
  DispatchReport dispatch_;
};

}  // namespace framewire
