#include "stages/program/inlet.h"

#include "pipeline/base/core/log.h"

namespace framewire {

std::optional<std::uint32_t> Inlet::borrow(TimePoint until) {
  std::unique_lock lock(mutex_);
  while (!ended_ && free_slots_.empty()) {
    if (stall_.begins(ring_ && borrowed_ > 0 && borrowed_ + needed_downstream_ > ring_->slots())) {
      log::warning(
          "{}: the program waits for a slot, and holds {} that the stream cannot spare; publish or drop one, "
          "or raise 'slots'",
          step_, borrowed_);
    }
    if (Clock::now() >= until) return std::nullopt;
    changed_.wait_until(lock, std::min(until, Clock::now() + StallWatch::kDelay));
  }
  if (ended_) return std::nullopt;
  const std::uint32_t slot = free_slots_.front();
  free_slots_.pop_front();
  ++borrowed_;
  return slot;
}

bool Inlet::publish(std::uint32_t slot, FrameStamp frame, StreamsAtWork streams) {
  const std::scoped_lock lock(mutex_);
  if (!ended_) enqueue({slot, {next_id_, 1}, std::move(frame)}, streams);
  return !ended_;
}

bool Inlet::skip(std::uint64_t frames, std::string reason) {
  const std::scoped_lock lock(mutex_);
  if (!ended_ && frames > 0) enqueue({std::nullopt, {next_id_, frames}, {}, std::move(reason)}, {});
  return !ended_;
}

void Inlet::give_back(std::uint32_t slot, StreamsAtWork streams) noexcept {
  const std::scoped_lock lock(mutex_);
  try {
    if (!ended_) enqueue({slot}, streams);
  } catch (const std::exception& error) {
    control_->stop_with({step_ + ": " + error.what()});
  }
}

void Inlet::enqueue(Entry entry, StreamsAtWork streams) {
  if (entry.slot) {
    ring_->note_work(*entry.slot, streams);
    --borrowed_;
    stall_ = {};
  }
  next_id_ += entry.ids.count;
  entries_.push_back(std::move(entry));
  if (waker_) waker_->wake();
}

void Inlet::end() {
  const std::scoped_lock lock(mutex_);
  ended_ = true;
  changed_.notify_all();
  if (waker_) waker_->wake();
}

bool Inlet::ended() const {
  const std::scoped_lock lock(mutex_);
  return ended_;
}

bool Inlet::stalled() const {
  const std::scoped_lock lock(mutex_);
  return stall_.stalled();
}

void Inlet::open(std::string step, const Ring& ring, const StreamInfo& stream, const StepContext& context) {
  const std::scoped_lock lock(mutex_);
  step_ = std::move(step);
  ring_.emplace(ring, stream, context.device);
  control_ = &context.control;
  waker_ = control_->make_waker();
  for (std::uint32_t slot = 0; slot < ring.slots(); ++slot) free_slots_.push_back(slot);
  changed_.notify_all();
}

void Inlet::forward(SourcePort& port, Duration busy_poll) {
  Spinner spinner(busy_poll);
  needed_downstream_ = std::max(port.downstream().holds, 1U);
  while (true) {
    if (control_->stopping()) end();
    SleepPlan plan;
    std::unique_lock lock(mutex_);
    const bool worked = forward_ready(port);
    if (ended_ && entries_.empty()) return;
    if (!entries_.empty()) plan.nap();
    lock.unlock();
    if (spinner.should_sleep(worked)) waker_->sleep(std::move(plan));
  }
}

bool Inlet::forward_ready(SourcePort& port) {
  const std::size_t waiting = entries_.size();
  for (; !entries_.empty(); entries_.pop_front()) {
    Entry& entry = entries_.front();
    if (entry.slot && !ring_->work_is_done(*entry.slot)) break;
    entry.ids.first += ring_->stream().first_id;
    if (!entry.slot) {
      port.skip(entry.ids, std::move(entry.reason));
    } else if (entry.ids.count > 0) {
      entry.frame.id = entry.ids.first;
      port.publish(entry.frame, *entry.slot);
    } else {
      free_slots_.push_back(*entry.slot);
      changed_.notify_one();
    }
  }
  return entries_.size() < waiting;
}

void Inlet::on_slot_free(std::uint32_t slot) {
  const std::scoped_lock lock(mutex_);
  free_slots_.push_back(slot);
  changed_.notify_one();
}

}  // namespace framewire
