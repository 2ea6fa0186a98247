#pragma once

#include <atomic>
#include <deque>
#include <future>
#include <mutex>

#include "pipeline/engine/pipeline.h"

namespace framewire {

/// A new value for one step's key.
struct NewValue {
  std::string step;
  std::string key;
  Node value;
  /// As it was written.
  std::string text;
};

/// Where other threads leave changes of live keys for a stream's engine. It outlives the stream.
class LiveKeys {
 public:
  /// So that a stream's list of them stays small enough to be in its status.
  static constexpr std::size_t kMostChanges = 10'000;
  static constexpr std::size_t kLongestValue = 256;

  struct Request {
    std::vector<NewValue> values;
    std::promise<std::uint64_t> first_frame{};
  };

  /// All the values take effect between the same two frames, or none does. The future gives the lowest ID
  /// that they hold for, or throws an InputError that says why not.
  std::future<std::uint64_t> change(std::vector<NewValue> values);

  // For the engine.
  void open(std::shared_ptr<Waker> waker);
  bool has_requests() const { return has_requests_.load(std::memory_order_relaxed); }
  Request take();
  /// Refuses all requests from now on.
  void close();

 private:
  /// Refuses them if it is closed, and tells the engine whether any are left.
  void review_requests();

  std::mutex mutex_;
  std::deque<Request> requests_;
  std::atomic<bool> has_requests_{false};
  std::shared_ptr<Waker> waker_;
  bool closed_ = false;
};

/// Gives the pipeline's transforms the values, while none has a frame. Throws an InputError, and leaves the
/// keys as they were, if a config with those values would be refused or a key is not live.
void change_keys(Pipeline& pipeline, const std::vector<NewValue>& values);

}  // namespace framewire
