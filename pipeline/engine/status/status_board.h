#pragma once

#include <array>
#include <deque>
#include <mutex>

#include "pipeline/engine/status/outline.h"
#include "pipeline/engine/status/report.h"

namespace framewire {

/// Latencies in a few fixed buckets, as a monitoring system takes them.
struct LatencyBuckets {
  static constexpr std::array kBoundsSeconds{1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3,
                                             1e-2, 2.5e-2, 5e-2, 0.1,  0.25,   0.5,  1.0,  2.5,    10.0};

  /// Each counts what is above the bound before it. The last has no bound.
  std::array<std::uint64_t, kBoundsSeconds.size() + 1> counts{};
  double sum_seconds = 0;

  void add(Duration latency);
  void add(const LatencyBuckets& other);
};

/// What a step has done, as in its report.
struct StepWork {
  std::uint64_t frames = 0;
  double busy_s = 0;
  /// Whether the running stream goes on without it.
  bool disabled = false;
  std::uint64_t bytes = 0;
  double codec_s = 0;
};

/// How far a stream has come.
struct Progress {
  Ledger frames;
  std::uint32_t slots = 0;
  /// Slots whose frames the steps still need.
  std::uint32_t slots_in_use = 0;
  LatencyBuckets latency;
  /// When it is to be stopped, if it has a time limit.
  TimePoint stop_at = TimePoint::max();
  std::map<std::string, StepWork> steps{};
  /// By step.
  std::map<std::string, std::vector<StepReport::Output>> outputs{};
  /// The latest.
  std::vector<KeyChange> changes{};
  /// Since when some step on the CPU has been at one frame.
  std::optional<TimePoint> busy_since{};
};

/// Over all of a process's streams, without the frames that were completed before it took one up.
struct LifeTotals {
  std::uint64_t offered = 0;
  Tally settled;
  /// Still in flight when their stream ended.
  std::uint64_t unknown = 0;
  std::uint64_t completed_bytes = 0;
  LatencyBuckets latency;
  /// By Status.
  std::array<std::uint64_t, 3> streams{};
  /// By step. The transport, path and peers are the latest.
  std::map<std::string, StepReport::Link> links;
  std::map<std::string, StepWork> steps;
  /// By step, for sources of packets: their summaries.
  std::map<std::string, std::map<std::string, double>> packets;
};

/// What a process is doing, for those who watch it. Streams post to it now and then, so that reading it
/// never holds them up. Any thread may call any member.
class StatusBoard {
 public:
  struct Snapshot {
    /// Whether it has got as far as waiting for a stream.
    bool ready = false;
    std::string device;
    std::vector<Fallback> fallbacks;
    /// Of the running stream, or else of the last.
    std::shared_ptr<const Outline> outline = std::make_shared<Outline>();
    /// When the engine's figures were true.
    TimePoint time;
    std::optional<StreamInfo> stream;
    Progress progress;
    std::map<std::string, StepReport::Link> links;
    /// By step: where a sender that is set up by hand must write.
    std::map<std::string, std::map<std::string, double>> targets;
    /// With the running stream's figures.
    LifeTotals totals;
    /// The last few, newest first.
    std::deque<std::shared_ptr<const Report>> recent;
  };

  void set_ready(const std::string& device, std::vector<Fallback> fallbacks);
  void set_outline(Outline outline);
  void begin_stream(const StreamInfo& stream);
  /// The engine calls this at least every second while frames can flow.
  void post(Progress progress, Duration worst_latency, std::vector<Fallback> fallbacks);
  void post(const StepReport& network_step);
  void on_engine_stopped();
  void end_stream(const Report& report);

  Snapshot snapshot() const;
  /// The longest that a frame has taken since the last call.
  Duration take_worst_latency();
  /// How long the engine, or a step on the CPU, has been stuck in one piece of work.
  Duration engine_silence() const;

 private:
  void add_running_stream(Snapshot& state) const;

  mutable std::mutex mutex_;
  /// Its totals are those of the streams that have ended.
  Snapshot state_;
  std::optional<TimePoint> last_post_;
  std::map<std::string, double> link_busy_s_;
  std::map<std::string, std::map<std::string, double>> packets_;
  Duration worst_latency_{};
};

}  // namespace framewire
