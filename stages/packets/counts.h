#pragma once

#include <sys/socket.h>

#include <map>
#include <string>

#include "pipeline/base/core/clock.h"

namespace framewire::packets {

/// What became of one stream's packets and frames.
class Counts {
 public:
  explicit Counts(std::string step) : step_(std::move(step)) {}

  /// Counts a foreign packet, and now and then logs it. `fault` is as a Piece's.
  void refuse(const char* fault, const sockaddr* from = nullptr);
  /// Null until there is one.
  const char* commonest_fault() const;
  const std::string& step() const { return step_; }
  /// For the report.
  std::map<std::string, double> summary() const;

  std::uint64_t received = 0;
  std::uint64_t lost = 0;
  std::uint64_t late = 0;
  std::uint64_t repeated = 0;
  std::uint64_t foreign = 0;
  std::uint64_t socket_drops = 0;
  std::uint64_t frames = 0;
  std::uint64_t incomplete_frames = 0;
  std::uint64_t restarts = 0;

 private:
  struct Fault {
    std::uint64_t packets = 0;
    TimePoint next_log = TimePoint::min();
  };

  std::string step_;
  std::map<const char*, Fault> faults_;
};

}  // namespace framewire::packets
