#include "pipeline/link/copy_queue.h"

namespace framewire {
namespace {

constexpr std::size_t kMaxBatchesRunning = 8;
/// A copy costs microseconds to start, so neighbouring small frames share one, up to this size.
constexpr std::size_t kMaxMergedBytes = 4 * kMiB;

}  // namespace

CopyQueue::CopyQueue(Device& device, const Ring& ring, const char* label)
    : frame_bytes_(ring.frame_bytes()),
      may_merge_(!ring.partial()),
      label_(label),
      asynchronous_(device.gpu() != nullptr),
      streams_{device.make_stream(), device.make_stream()} {
  for (std::size_t i = 0; i < kMaxBatchesRunning; ++i) spare_fences_.push_back(device.make_fence());
}

void CopyQueue::add(std::byte* to_slot, const std::byte* from_slot, std::uint64_t frame_id) {
  waiting_.push_back({to_slot, from_slot, frame_id});
}

std::size_t CopyQueue::poll() {
  while (!waiting_.empty() && !spare_fences_.empty()) {
    start_batch();
    // The CPU copies here and now, and the poller has other duties between frames.
    if (!asynchronous_) break;
  }
  std::size_t done = 0;
  while (!running_.empty() && running_.front().fence->reached()) {
    done += running_.front().frames;
    spare_fences_.push_back(std::move(running_.front().fence));
    running_.pop_front();
    busy_.end();
  }
  return done;
}

void CopyQueue::start_batch() {
  const std::size_t stride = Ring::stride_for(frame_bytes_);
  const Request first = waiting_.front();
  std::size_t frames = 0;
  do {
    waiting_.pop_front();
    ++frames;
  } while (may_merge_ && !waiting_.empty() && (frames + 1) * stride <= kMaxMergedBytes &&
           waiting_.front().to == first.to + frames * stride &&
           waiting_.front().from == first.from + frames * stride);

  busy_.begin();
  running_.push_back({frames, std::move(spare_fences_.back()), TraceRange(label_, first.frame_id)});
  spare_fences_.pop_back();
  Stream& stream = *streams_.at(batches_++ % streams_.size());
  stream.copy(first.to, first.from, (frames - 1) * stride + frame_bytes_);
  stream.record(*running_.back().fence);
}

void CopyQueue::plan_sleep(SleepPlan& plan) const {
  if (!running_.empty()) {
    plan.nap();
  } else if (!waiting_.empty()) {
    plan.stay_awake();
  }
}

}  // namespace framewire
