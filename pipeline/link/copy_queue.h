#pragma once

#include <array>
#include <deque>
#include <memory>
#include <vector>

#include "pipeline/core/trace.h"
#include "pipeline/core/waker.h"
#include "pipeline/device/device.h"

namespace framewire {

/// Copies frames between rings on a device without waiting, and reports them done in order.
class CopyQueue {
 public:
  /// `ring` is one of the two that it copies between. `label` names the copies in a profiler.
  CopyQueue(Device& device, const Ring& ring, const char* label);

  void add(std::byte* to_slot, const std::byte* from_slot, std::uint64_t frame_id);
  /// Starts what it can, and returns how many of the oldest frames have become done.
  std::size_t poll();
  void plan_sleep(SleepPlan& plan) const;
  double busy_seconds() const { return busy_.seconds(); }

 private:
  struct Request {
    std::byte* to;
    const std::byte* from;
    std::uint64_t frame_id;
  };
  struct Batch {
    std::size_t frames;
    std::unique_ptr<Fence> fence;
    TraceRange trace;
  };

  void start_batch();

  std::size_t frame_bytes_;
  bool may_merge_;
  const char* label_;
  bool asynchronous_;
  std::deque<Request> waiting_;
  std::deque<Batch> running_;
  std::vector<std::unique_ptr<Fence>> spare_fences_;
  /// Two, so that one copy starts while the other's fence is being signalled.
  std::array<std::unique_ptr<Stream>, 2> streams_;
  std::size_t batches_ = 0;
  BusyClock busy_;
};

}  // namespace framewire
