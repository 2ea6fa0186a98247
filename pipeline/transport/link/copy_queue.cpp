#include "pipeline/transport/link/copy_queue.h"

namespace framewire {
namespace {

/// So that one copy starts while the other's fence is being signalled.
constexpr std::size_t kCopyStreams = 2;
constexpr std::size_t kMaxBatchesRunning = 8;
/// A copy and a fence each cost microseconds, so small frames share a fence up to this size, and neighbours
/// that fill their slots share a copy.
constexpr std::size_t kMaxBatchBytes = 4 * kMiB;
/// The first frame of a batch waits while the others' copies are started.
constexpr std::size_t kMaxBatchCopies = 16;

}  // namespace

CopyQueue::CopyQueue(Device& device, const Ring& ring, const char* label)
    : ring_(ring),
      label_(label),
      asynchronous_(device.gpu() != nullptr),
      batches_(device, kCopyStreams, kMaxBatchesRunning) {}

void CopyQueue::add(std::byte* to_slot, const std::byte* from_slot, const protocol::FrameHeader& frame) {
  check_fits(frame, ring_);
  waiting_.push_back({to_slot, from_slot, frame.id, frame.length});
}

std::size_t CopyQueue::poll() {
  while (!waiting_.empty() && batches_.has_room()) {
    start_batch();
    // The CPU copies here and now, and the poller has other duties between frames.
    if (!asynchronous_) break;
  }
  const std::size_t done = batches_.take_done();
  if (done > 0 && batches_.is_idle()) busy_.end();
  return done;
}

void CopyQueue::start_batch() {
  if (batches_.is_idle()) busy_.begin();
  TraceRange trace(label_, waiting_.front().frame_id);
  Copied batch;
  std::size_t copies = 0;
  do {
    const Copied copy = start_copy(kMaxBatchBytes - batch.bytes);
    batch = {batch.frames + copy.frames, batch.bytes + copy.bytes};
  } while (++copies < kMaxBatchCopies && !waiting_.empty() &&
           batch.bytes + waiting_.front().bytes <= kMaxBatchBytes);
  batches_.close_batch(batch.frames, std::move(trace));
}

CopyQueue::Copied CopyQueue::start_copy(std::size_t room) {
  const std::size_t stride = Ring::stride_for(ring_.frame_bytes());
  const Request first = waiting_.front();
  std::size_t frames = 0;
  std::size_t last_bytes = 0;
  do {
    last_bytes = waiting_.front().bytes;
    waiting_.pop_front();
    ++frames;
  } while (!ring_.partial() && last_bytes == ring_.frame_bytes() && !waiting_.empty() &&
           (frames + 1) * stride <= room && waiting_.front().to == first.to + frames * stride &&
           waiting_.front().from == first.from + frames * stride);

  const std::size_t bytes = (frames - 1) * stride + last_bytes;
  batches_.stream().copy(first.to, first.from, bytes);
  return {frames, bytes};
}

void CopyQueue::plan_sleep(SleepPlan& plan) const {
  if (!batches_.is_idle()) {
    plan.nap();
  } else if (!waiting_.empty()) {
    plan.stay_awake();
  }
}

}  // namespace framewire
