#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "pipeline/transport/link/link.h"

namespace framewire {

/// Sums frames' blocks on a thread of its own, so that the poller never waits for that.
class ChecksumQueue {
 public:
  struct Job {
    protocol::Credit credit;
    protocol::FrameHeader header;
    std::uint32_t slot = 0;
    ChecksumKind kind = ChecksumKind::none;
    /// Whether the frame was verified before.
    bool again = false;
    std::uint64_t sum = 0;
  };

  ~ChecksumQueue();

  void start(const Ring& ring, Device& device);
  void add(const Job& job);
  /// In the order that they were added.
  std::vector<Job> take_done();
  bool idle() const { return under_way_ == 0; }
  void plan_sleep(SleepPlan& plan);

 private:
  void run(const Ring& ring) noexcept;

  std::unique_ptr<FrameChecker> checker_;
  UniqueFd news_ = make_event_fd();
  /// The poller's.
  bool slept_ = false;
  std::size_t under_way_ = 0;

  std::mutex mutex_;
  std::condition_variable work_;
  std::deque<Job> waiting_;
  std::vector<Job> done_;
  std::exception_ptr error_;
  bool closed_ = false;
  std::jthread thread_;
};

}  // namespace framewire
