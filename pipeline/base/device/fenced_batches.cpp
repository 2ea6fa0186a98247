#include "pipeline/base/device/fenced_batches.h"

namespace framewire {

FencedBatches::FencedBatches(Device& device, std::size_t streams, std::size_t most_running) {
  for (std::size_t i = 0; i < streams; ++i) streams_.push_back(device.make_stream());
  for (std::size_t i = 0; i < most_running; ++i) spare_fences_.push_back(device.make_fence());
}

void FencedBatches::close_batch(std::size_t frames, TraceRange trace) {
  stream().record(*spare_fences_.back());
  running_.push_back({frames, std::move(spare_fences_.back()), std::move(trace)});
  spare_fences_.pop_back();
  ++batches_;
}

std::size_t FencedBatches::take_done() {
  std::size_t done = 0;
  for (; !running_.empty() && running_.front().fence->reached(); running_.pop_front()) {
    done += running_.front().frames;
    spare_fences_.push_back(std::move(running_.front().fence));
  }
  return done;
}

}  // namespace framewire
