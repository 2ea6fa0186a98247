#pragma once

#include <array>
#include <deque>
#include <memory>
#include <vector>

#include "pipeline/base/core/trace.h"
#include "pipeline/base/core/waker.h"
#include "pipeline/base/device/fenced_batches.h"
#include "pipeline/transport/link/link.h"

namespace framewire {

/// Copies frames between rings on a device without waiting, each at its own length, and reports them done in
/// order.
class CopyQueue {
 public:
  /// `ring` is one of the two that it copies between. `label` names the copies in a profiler.
  CopyQueue(Device& device, const Ring& ring, const char* label);

  void add(std::byte* to_slot, const std::byte* from_slot, const protocol::FrameHeader& frame);
  /// Starts what it can, and returns how many of the oldest frames have become done.
  std::size_t poll();
  void plan_sleep(SleepPlan& plan) const;
  double busy_seconds() const { return busy_.seconds(); }

 private:
  struct Request {
    std::byte* to;
    const std::byte* from;
    std::uint64_t frame_id;
    std::size_t bytes;
  };
  struct Copied {
    std::size_t frames = 0;
    std::size_t bytes = 0;
  };

  void start_batch();
  /// Starts one copy, of the oldest waiting frame and those that go on from its end, while they fit in
  /// `room`.
  Copied start_copy(std::size_t room);

  const Ring& ring_;
  const char* label_;
  bool asynchronous_;
  std::deque<Request> waiting_;
  FencedBatches batches_;
  BusyClock busy_;
};

}  // namespace framewire
