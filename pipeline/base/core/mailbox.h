#pragma once

#include <concurrentqueue/concurrentqueue.h>

#include <new>
#include <utility>
#include <vector>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/waker.h"

namespace framewire {

/// Hands items to one thread without a lock. Items from one posting thread keep their order.
template <class Item>
class Mailbox {
 public:
  explicit Mailbox(Waker& reader) : reader_(reader) {}

  void post(Item item) {
    // try_enqueue can refuse with the queue half empty; enqueue draws on the same preallocated blocks.
    if (!queue_.enqueue(std::move(item))) throw std::bad_alloc();
    reader_.wake();
  }

  /// Passes a batch of waiting items to `handle`, and says whether there were any.
  template <class Handle>
  bool drain(Handle handle) {
    const std::size_t count = queue_.try_dequeue_bulk(token_, batch_.begin(), batch_.size());
    // Moved out first, so that an item which `handle` does not keep lets go of what it holds.
    for (std::size_t i = 0; i < count; ++i) handle(Item(std::move(batch_[i])));
    return count > 0;
  }

 private:
  static constexpr std::size_t kBatch = 64;

  Waker& reader_;
  moodycamel::ConcurrentQueue<Item> queue_{std::size_t{2} * kMaxSlots};
  moodycamel::ConsumerToken token_{queue_};
  std::vector<Item> batch_ = std::vector<Item>(kBatch);
};

}  // namespace framewire
