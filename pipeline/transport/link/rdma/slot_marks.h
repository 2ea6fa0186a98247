#pragma once

#include <random>

#include "pipeline/transport/link/link.h"

namespace framewire::rdma {

/// Nothing tells an RDMA receiver which bytes were written. So without checksums, each slot is marked in
/// every block before its credit goes out, and a frame that leaves a mark standing is not whole.
class SlotMarks {
 public:
  SlotMarks(const Ring& ring, Device& device);

  void open(std::uint32_t slot);
  /// Call before the credits for those slots are sent.
  void set();

  void on_arrival(const protocol::FrameHeader& header, std::uint32_t slot);
  /// Adds the arrivals to `whole`, and throws a FramesLost at the first that is not.
  void check(std::vector<protocol::FrameHeader>& whole);

 private:
  const Ring& ring_;
  std::unique_ptr<FrameChecker> checker_;
  std::mt19937_64 random_;
  /// By slot.
  std::vector<std::uint64_t> marks_;
  std::vector<CheckedFrame> to_set_;
  std::vector<CheckedFrame> to_check_;
  std::vector<protocol::FrameHeader> arrivals_;
};

}  // namespace framewire::rdma
