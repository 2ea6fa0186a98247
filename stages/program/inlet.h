#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "pipeline/engine/step/running.h"
#include "stages/program/lent_ring.h"
#include "stages/program/stall_watch.h"

namespace framewire {

/// Where a program's frames enter a pipeline. It outlives the stream, and any thread may use it.
class Inlet {
 public:
  static constexpr const char* kStepType = "from_program";

  // The program's side.
  /// Nothing if the time has come, or ended().
  std::optional<std::uint32_t> borrow(TimePoint until);
  /// These two return false, and do nothing, if ended().
  bool publish(std::uint32_t slot, FrameStamp frame, StreamsAtWork streams);
  bool skip(std::uint64_t frames, std::string reason);
  void give_back(std::uint32_t slot, StreamsAtWork streams) noexcept;
  /// No more frames are taken. Those that were still go on.
  void end();
  bool ended() const;
  bool stalled() const;
  /// Whether it is the program that has ended it.
  std::atomic<bool> closed{false};
  /// Once a slot has been borrowed.
  const LentRing& ring() const { return *ring_; }

  // The source's side.
  void open(std::string step, const Ring& ring, const StreamInfo& stream, const StepContext& context);
  /// Passes frames on until the end, as a port takes them from one thread alone.
  void forward(SourcePort& port, Duration busy_poll);
  void on_slot_free(std::uint32_t slot);

 private:
  /// A frame, a gap, or a slot that was not used.
  struct Entry {
    std::optional<std::uint32_t> slot;
    Range ids{};
    /// But for its ID.
    FrameStamp frame{};
    std::string reason{};
  };

  void enqueue(Entry entry, StreamsAtWork streams);
  bool forward_ready(SourcePort& port);

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::string step_;
  std::optional<LentRing> ring_;
  std::shared_ptr<Waker> waker_;
  /// Not to be used once ended.
  RunControl* control_ = nullptr;
  std::deque<std::uint32_t> free_slots_;
  std::deque<Entry> entries_;
  std::uint32_t borrowed_ = 0;
  /// How many frames the later steps may need before they free a slot.
  std::atomic<std::uint64_t> needed_downstream_{1};
  std::uint64_t next_id_ = 0;
  bool ended_ = false;
  StallWatch stall_;
};

}  // namespace framewire
