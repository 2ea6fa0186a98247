#pragma once

#include <cstdint>
#include <vector>

#include "pipeline/engine/plan/plan.h"

namespace framewire {

/// Counts who has yet to read each frame's buffers: segments, sinks and the previewer alike. A slot goes back
/// at its last reader, and a lane, whose buffers travel together, at the last of any of them.
class Readers {
 public:
  struct Freed {
    bool slot = false;
    bool lane = false;
  };

  explicit Readers(const Plan& plan) : counts_(plan.lanes) {
    for (const Plan::Segment& segment : plan.segments) {
      segment_reads_slot_.push_back(std::ranges::any_of(
          segment.operations, [&](std::size_t one) { return plan.operations[one].reads(0); }));
      add_to(at_first_, segment_reads_slot_.back());
    }
    for (const Plan::Tap& tap : plan.taps) add_to(at_first_, tap.value == 0);
  }

  bool reads_slot(std::size_t segment) const { return segment_reads_slot_[segment]; }

  /// For a new frame, which every segment and tap is to read or pass over.
  void begin(std::uint32_t lane) { counts_[lane] = at_first_; }
  void add(std::uint32_t lane, bool reads_slot) { add_to(counts_[lane], reads_slot); }
  Freed remove(std::uint32_t lane, bool reads_slot) {
    Count& count = counts_[lane];
    return {reads_slot && --count.of_slot == 0, --count.of_lane == 0};
  }

 private:
  struct Count {
    std::uint32_t of_slot = 0;
    std::uint32_t of_lane = 0;
  };

  static void add_to(Count& count, bool reads_slot) {
    count.of_slot += reads_slot ? 1 : 0;
    ++count.of_lane;
  }

  std::vector<bool> segment_reads_slot_;
  Count at_first_;
  std::vector<Count> counts_;
};

}  // namespace framewire
