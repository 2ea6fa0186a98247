#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "framewire/device.h"
#include "pipeline/base/core/clock.h"
#include "pipeline/base/core/trace.h"

namespace framewire {

/// Work on a device, in batches that take turns on a few streams and each end with a fence. No call waits,
/// and batches are found done in order.
class FencedBatches {
 public:
  FencedBatches(Device& device, std::size_t streams, std::size_t most_running);

  bool has_room() const { return !spare_fences_.empty(); }
  bool is_idle() const { return running_.empty(); }
  /// Where the next batch's work goes.
  Stream& stream() const { return *streams_[batches_ % streams_.size()]; }
  /// Ends that batch. `trace` lasts until it is done.
  void close_batch(std::size_t frames, TraceRange trace = {});
  /// How many more frames are done. Throws if the device has failed.
  std::size_t take_done();

 private:
  struct Batch {
    std::size_t frames;
    std::unique_ptr<Fence> fence;
    TraceRange trace;
  };

  std::vector<std::unique_ptr<Fence>> spare_fences_;
  std::deque<Batch> running_;
  std::vector<std::unique_ptr<Stream>> streams_;
  std::size_t batches_ = 0;
};

}  // namespace framewire
