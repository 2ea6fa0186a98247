#include "stages/program/outlet.h"

#include "pipeline/base/core/log.h"
#include "stages/drop_reasons.h"

namespace framewire {

std::optional<Outlet::Loan> Outlet::borrow(TimePoint until) {
  constexpr std::chrono::microseconds kWhileTheGpuWorks(30);
  std::unique_lock lock(mutex_);
  complete_last();
  for (reclaim(); !is_over() && (waiting_.empty() || lent_.size() >= capacity_); reclaim()) {
    if (stall_.begins(ring_ && lent_.size() - returning_.size() >= capacity_)) {
      log::warning(
          "{}: the program waits for a frame, and holds all {} that it can; drop or copy some, or raise "
          "'slots' and 'lanes'",
          step_, capacity_);
    }
    if (Clock::now() >= until) return std::nullopt;
    const Duration pause = returning_.empty() ? StallWatch::kDelay : kWhileTheGpuWorks;
    changed_.wait_until(lock, std::min(until, Clock::now() + pause));
  }
  if (is_over()) return std::nullopt;
  // Another thread may have borrowed one meanwhile.
  complete_last();
  Loan loan{waiting_.front().stamp(), waiting_.front().slot()};
  lent_.emplace(loan.slot, std::move(waiting_.front()));
  waiting_.pop_front();
  last_lent_ = loan.slot;
  return loan;
}

void Outlet::complete_last() {
  last_is_in_doubt_ = false;
  if (const auto slot = std::exchange(last_lent_, std::nullopt)) lent_.at(*slot).complete();
}

void Outlet::give_back(std::uint32_t slot, StreamsAtWork streams) noexcept {
  const std::scoped_lock lock(mutex_);
  if (!lent_.contains(slot)) return;
  if (last_lent_ == slot && !last_is_in_doubt_) complete_last();
  stall_ = {};
  try {
    ring_->note_work(slot, streams);
    returning_.push_back(slot);
    reclaim();
  } catch (const std::exception& error) {
    control_->halt_with({step_ + ": " + error.what()});
  }
  changed_.notify_all();
}

void Outlet::reclaim() {
  const auto done = std::ranges::remove_if(returning_, [&](std::uint32_t slot) {
    try {
      if (last_lent_ == slot || !ring_->work_is_done(slot)) return false;
    } catch (const std::exception& error) {
      control_->halt_with({step_ + ": " + error.what()});
    }
    lent_.erase(slot);
    return true;
  });
  returning_.erase(done.begin(), done.end());
}

void Outlet::doubt(std::uint32_t slot) noexcept {
  const std::scoped_lock lock(mutex_);
  last_is_in_doubt_ |= last_lent_ == slot;
}

void Outlet::refuse(FrameRef& frame) const {
  failed_ ? frame.decide(Fate::failed) : frame.decide(Fate::dropped, kNotTaken);
}

void Outlet::close(Ending ending) {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  failed_ |= ending == Ending::failed;
  if (last_lent_ && (failed_ || (ending == Ending::interrupted && last_is_in_doubt_)))
    refuse(lent_.at(*last_lent_));
  complete_last();
  for (; !waiting_.empty(); waiting_.pop_front()) refuse(waiting_.front());
  changed_.notify_all();
}

bool Outlet::ended() const {
  const std::scoped_lock lock(mutex_);
  return is_over();
}

bool Outlet::stalled() const {
  const std::scoped_lock lock(mutex_);
  return stall_.stalled();
}

void Outlet::open(std::string step, const Ring& ring, const StreamInfo& stream, const StepContext& context) {
  const std::scoped_lock lock(mutex_);
  // A loop holds one frame while it asks for the next.
  constexpr std::uint32_t kLeastRoom = 3;
  const std::uint32_t room = std::min(ring.slots(), context.lanes);
  if (room < kLeastRoom)
    throw InputError(fmt::format("{}: needs at least {} 'slots' and 'lanes'; raise them, or leave them out",
                                 step, kLeastRoom));
  step_ = std::move(step);
  ring_.emplace(ring, stream, context.device);
  control_ = &context.control;
  capacity_ = room - 1;
}

void Outlet::offer(FrameRef frame) {
  const std::scoped_lock lock(mutex_);
  if (closed_) return refuse(frame);
  waiting_.push_back(std::move(frame));
  changed_.notify_one();
}

void Outlet::end() {
  const std::scoped_lock lock(mutex_);
  ended_ = true;
  changed_.notify_all();
}

void Outlet::detach() {
  close(Ending::closed);
  const std::scoped_lock lock(mutex_);
  lent_.clear();
  returning_.clear();
}

}  // namespace framewire
