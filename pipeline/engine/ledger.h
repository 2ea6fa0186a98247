#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace framewire {

/// Accounts for a stream's frames: offered = completed + dropped + in flight.
class Ledger {
 public:
  void offer(std::uint64_t frames = 1) { offered_ += frames; }
  void complete() { ++completed_; }
  /// `reason` may be a peer's text, so what is not a short plain word is counted as "other".
  void drop(const std::string& reason, std::uint64_t frames = 1);

  std::uint64_t offered() const { return offered_; }
  std::uint64_t completed() const { return completed_; }
  std::uint64_t dropped() const { return dropped_; }
  std::uint64_t in_flight() const { return offered_ - completed_ - dropped_; }
  const std::map<std::string, std::uint64_t>& dropped_by_reason() const { return by_reason_; }

 private:
  std::uint64_t offered_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t dropped_ = 0;
  std::map<std::string, std::uint64_t> by_reason_;
};

}  // namespace framewire
