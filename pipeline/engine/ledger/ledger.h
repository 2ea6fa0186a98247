#pragma once

#include "pipeline/base/core/tally.h"

namespace framewire {

/// Accounts for a stream's frames: offered = completed + dropped + in flight.
class Ledger {
 public:
  void offer(std::uint64_t frames = 1) { offered_ += frames; }
  void complete() { ++settled_.completed; }
  void drop(const std::string& reason, std::uint64_t frames = 1) {
    settled_.add(is_withheld(reason) ? "" : plain_reason(reason), frames);
    withheld_ += is_withheld(reason) ? frames : 0;
  }
  /// Frames of this stream that were settled before this process took it up.
  void take_over(const Tally& earlier) {
    offered_ += earlier.total();
    completed_earlier_ += earlier.completed;
    settled_.completed += earlier.completed;
    for (const auto& [reason, frames] : earlier.dropped) {
      completed_earlier_ += is_withheld(reason) ? frames : 0;
      settled_.add(is_withheld(reason) ? "" : reason, frames);
    }
  }

  std::uint64_t offered() const { return offered_; }
  std::uint64_t completed() const { return settled_.completed; }
  /// A part of completed().
  std::uint64_t completed_earlier() const { return completed_earlier_; }
  /// Another part: those that an earlier node vetoed, or sent only as a part of a sum.
  std::uint64_t withheld() const { return withheld_; }
  /// The rest, which went through this process's steps.
  std::uint64_t processed() const { return completed() - completed_earlier_ - withheld_; }
  std::uint64_t dropped() const { return settled_.total() - settled_.completed; }
  std::uint64_t in_flight() const { return offered_ - settled_.total(); }
  const std::map<std::string, std::uint64_t>& dropped_by_reason() const { return settled_.dropped; }

 private:
  std::uint64_t offered_ = 0;
  std::uint64_t completed_earlier_ = 0;
  std::uint64_t withheld_ = 0;
  Tally settled_;
};

}  // namespace framewire
