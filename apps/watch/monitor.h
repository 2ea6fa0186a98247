#pragma once

#include <deque>
#include <functional>
#include <thread>

#include "apps/watch/pace.h"

namespace framewire {

/// One point of the live page's plots.
struct Moment {
  TimePoint time;
  double frames_per_s = 0;
  double drops_per_s = 0;
  /// Of the frames since the last point, if there were any.
  std::optional<double> mean_latency_s{};
  std::optional<double> max_latency_s{};
  std::optional<double> ring_fill{};
};

/// Looks at a board twice a second, and turns its totals into rates. Any thread may ask for them.
class Monitor {
 public:
  using Listener = std::function<void(const StatusBoard::Snapshot&, const Pace&)>;

  /// `listener` is called on the monitor's thread after each look.
  Monitor(StatusBoard& board, Listener listener);
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  ~Monitor();

  /// Over the last two seconds.
  Pace pace() const;
  /// The last two minutes, oldest first.
  std::deque<Moment> history() const;

 private:
  void run();
  void look();

  StatusBoard& board_;
  Listener listener_;
  std::deque<StatusBoard::Snapshot> window_;
  mutable std::mutex mutex_;
  Pace pace_;
  std::deque<Moment> history_;
  std::atomic<bool> closing_{false};
  Waker waker_;
  std::jthread thread_;
};

}  // namespace framewire
