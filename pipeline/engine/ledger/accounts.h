#pragma once

#include <functional>

#include "framewire/launch.h"
#include "pipeline/base/frame/frame_ref.h"
#include "pipeline/base/frame/frame_source.h"
#include "pipeline/engine/ledger/latency_histogram.h"
#include "pipeline/engine/status/status_board.h"

namespace framewire {

/// A frame that was complete in its slot.
struct Arrival {
  std::uint64_t id = 0;
  std::int64_t time_ns = 0;
  std::uint32_t slot = 0;
  TimePoint time{};
};

/// What has become of a frame so far.
struct FrameOutcome {
  Fate fate = Fate::completed;
  std::string drop_reason{};

  void merge(const FrameOutcome& other) {
    fate = std::max(fate, other.fate);
    if (other.fate == Fate::dropped) drop_reason = other.drop_reason;
  }
};

struct FinishedFrame {
  std::uint64_t id = 0;
  std::int64_t time_ns = 0;
  FramePlace place;
  TimePoint arrived;
  TimePoint done;
};

/// The one owner of a stream's ledger. It tells the source what became of each frame, and keeps the times.
class Accounts {
 public:
  /// `is_watched` asks for the figures that only a status board takes.
  Accounts(FrameSource& source, RunControl& control, std::function<void(const FinishedFrame&)> on_frame_done,
           bool is_watched)
      : source_(source),
        control_(control),
        on_frame_done_(std::move(on_frame_done)),
        is_watched_(is_watched) {}

  void open(const Arrival& arrival);
  /// Once for each frame that was opened, when nothing has a say in it any more.
  void close(const Arrival& arrival, const FrameOutcome& outcome, std::uint32_t lane);
  void skip(std::uint64_t frames, const std::string& reason);
  void take_over(const Tally& earlier) { ledger_.take_over(earlier); }

  const Ledger& ledger() const { return ledger_; }
  std::uint64_t arrived() const { return arrived_; }
  const LatencyBuckets& latency_buckets() const { return latency_buckets_; }
  Duration take_worst_latency() { return std::exchange(worst_latency_, {}); }
  void describe(Report& report) const;

 private:
  FrameSource& source_;
  RunControl& control_;
  std::function<void(const FinishedFrame&)> on_frame_done_;
  bool is_watched_;
  Ledger ledger_;
  std::uint64_t arrived_ = 0;
  TimePoint first_arrival_;
  TimePoint last_end_;
  LatencyHistogram latency_;
  LatencyBuckets latency_buckets_;
  Duration worst_latency_{};
};

}  // namespace framewire
