#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "stages/formats/fetch.h"

namespace framewire {

/// Runs fetches on threads of its own, the oldest first. They may wait for a disk, which the threads that
/// compute must not. One thread calls it.
class FetchQueue {
 public:
  explicit FetchQueue(std::size_t threads);
  /// Waits only for the tasks that have begun.
  ~FetchQueue();

  void push(Fetch fetch, std::byte* to);
  bool front_is_done() const;
  /// Waits for the oldest, and returns it unless it has failed.
  std::optional<Fetch> pop();

 private:
  struct Job {
    Fetch fetch;
    std::byte* to = nullptr;
    std::size_t begun = 0;
    std::size_t ended = 0;
    bool has_failed = false;
    bool is_done = false;
  };

  void work();

  ScratchPool scratch_;
  mutable std::mutex mutex_;
  std::condition_variable has_tasks_;
  std::condition_variable front_done_;
  std::deque<Job> jobs_;
  /// How many of the first jobs have begun all their tasks.
  std::size_t dealt_ = 0;
  bool closing_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace framewire
