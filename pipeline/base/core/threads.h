#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "pipeline/base/core/clock.h"

namespace framewire {

/// A thread that `top -H` and profilers show by name. `body` must not throw.
std::jthread start_thread(std::string name, std::function<void()> body);

bool core_is_usable(int core);

/// Starts the threads that a frame's latency depends on, and says how long they may spin.
class Pollers {
 public:
  /// Each poller takes the next of `cores`; once they run out, the scheduler places the rest.
  /// With no `busy_poll`, they spin only on a host with cores to spare.
  Pollers(std::vector<int> cores, std::optional<Duration> busy_poll);

  std::jthread start(std::string name, std::function<void()> body);
  Duration busy_poll() const { return busy_poll_; }
  /// Chooses the default busy_poll() for a stream of such frames.
  void suit_frames(std::size_t frame_bytes);

 private:
  std::vector<int> cores_;
  std::atomic<std::size_t> started_{0};
  bool automatic_;
  std::atomic<Duration> busy_poll_;
};

}  // namespace framewire
