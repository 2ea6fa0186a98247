#pragma once

#include <mutex>

#include "apps/watch/pace.h"

namespace framewire {

/// Progress on standard error: one line that is redrawn on a terminal, and elsewhere a log line now and then.
class ProgressDisplay {
 public:
  ProgressDisplay() = default;
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay() { stop(); }

  void show(const StatusBoard::Snapshot& now, const Pace& pace);
  /// Leaves the terminal clean, for good. Any thread may call it.
  void stop();

 private:
  void log_now_and_then(const StatusBoard::Snapshot& now, const Pace& pace);

  std::mutex mutex_;
  bool stopped_ = false;
  std::uint64_t stream_ = 0;
  TimePoint stream_began_;
  TimePoint next_line_;
};

}  // namespace framewire
