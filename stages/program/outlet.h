#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>

#include "pipeline/engine/step/running.h"
#include "stages/program/lent_ring.h"
#include "stages/program/stall_watch.h"

namespace framewire {

/// Where a pipeline's frames go to a program. It outlives the stream, and any thread may use it.
///
/// A frame is completed when the program gives it back or asks for another. So one that it keeps costs a
/// slot, but holds up neither the sender's window nor the stream's end.
class Outlet {
 public:
  static constexpr const char* kStepType = "to_program";

  struct Loan {
    FrameStamp stamp;
    std::uint32_t slot = 0;
  };

  // The program's side.
  /// Nothing if the time has come, or ended().
  std::optional<Loan> borrow(TimePoint until);
  void give_back(std::uint32_t slot, StreamsAtWork streams) noexcept;
  /// An exception has come while the program had that slot. Only its going on completes the frame now.
  void doubt(std::uint32_t slot) noexcept;
  /// How the program's taking of frames has ended.
  enum class Ending : std::uint8_t { closed, interrupted, failed };
  /// The program takes no more. What it holds stays as it is.
  void close(Ending ending);
  bool ended() const;
  bool stalled() const;
  /// Once a frame has been borrowed.
  const LentRing& ring() const { return *ring_; }

  // The sink's side.
  void open(std::string step, const Ring& ring, const StreamInfo& stream, const StepContext& context);
  void offer(FrameRef frame);
  void end();
  /// Lets go of the engine, which is about to be destroyed.
  void detach();

 private:
  bool is_over() const { return closed_ || (ended_ && waiting_.empty()); }
  void complete_last();
  void reclaim();
  void refuse(FrameRef& frame) const;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::string step_;
  std::optional<LentRing> ring_;
  RunControl* control_ = nullptr;
  /// How many frames may be lent. One slot and one lane are always left, so that a closed stream can drain.
  std::size_t capacity_ = 0;
  std::deque<FrameRef> waiting_;
  /// By slot.
  std::map<std::uint32_t, FrameRef> lent_;
  std::optional<std::uint32_t> last_lent_;
  bool last_is_in_doubt_ = false;
  /// Slots that were given back, on which the program's GPU work may still run.
  std::vector<std::uint32_t> returning_;
  bool ended_ = false;
  bool closed_ = false;
  bool failed_ = false;
  StallWatch stall_;
};

}  // namespace framewire
