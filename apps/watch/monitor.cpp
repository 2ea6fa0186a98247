#include "apps/watch/monitor.h"

#include <numeric>

#include "pipeline/base/core/threads.h"

namespace framewire {
namespace {

constexpr std::chrono::milliseconds kLookInterval(500);
constexpr std::size_t kLooksInWindow = 5;
constexpr std::size_t kMomentsKept = 241;

std::uint64_t frames_timed(const LatencyBuckets& latency) {
  return std::reduce(latency.counts.begin(), latency.counts.end());
}

}  // namespace

Monitor::Monitor(StatusBoard& board, Listener listener)
    : board_(board),
      listener_(std::move(listener)),
      window_{board.snapshot()},
      thread_(start_thread("monitor", [this] { run(); })) {}

Monitor::~Monitor() {
  closing_ = true;
  waker_.wake();
}

Pace Monitor::pace() const {
  const std::scoped_lock lock(mutex_);
  return pace_;
}

std::deque<Moment> Monitor::history() const {
  const std::scoped_lock lock(mutex_);
  return history_;
}

void Monitor::run() {
  while (true) {
    SleepPlan plan;
    plan.no_later_than(Clock::now() + kLookInterval);
    waker_.sleep(std::move(plan));
    if (closing_) return;
    look();
  }
}

void Monitor::look() {
  const LatencyBuckets latency_before = window_.back().totals.latency;
  const StatusBoard::Snapshot& now = window_.emplace_back(board_.snapshot());
  // The wait before a stream is no part of its rate.
  const auto began_idle = [&] {
    return window_.size() > 2 && is_flowing(now) && !is_flowing(window_.front());
  };
  while (window_.size() > kLooksInWindow || began_idle()) window_.pop_front();
  const Pace pace = pace_between(window_.front(), now);

  Moment moment{Clock::now(), pace.frames_per_s, pace.drops_per_s};
  if (const std::uint64_t frames = frames_timed(now.totals.latency) - frames_timed(latency_before);
      frames > 0) {
    moment.mean_latency_s =
        (now.totals.latency.sum_seconds - latency_before.sum_seconds) / static_cast<double>(frames);
    moment.max_latency_s = std::max(*moment.mean_latency_s, to_seconds(board_.take_worst_latency()));
  }
  if (is_flowing(now)) moment.ring_fill = static_cast<double>(now.progress.slots_in_use) / now.progress.slots;
  {
    const std::scoped_lock lock(mutex_);
    pace_ = pace;
    history_.push_back(moment);
    if (history_.size() > kMomentsKept) history_.pop_front();
  }
  listener_(now, pace);
}

}  // namespace framewire
