#pragma once

#include "pipeline/transport/link/link.h"

namespace framewire::rdma {

/// Nothing tells an RDMA receiver which bytes were written. So without checksums, each slot is marked in
/// every block before its credit goes out, and a frame that leaves a mark standing is not whole.
/// A frame that is shorter than its slot can answer only for the marks that it reaches.
class SlotMarks {
 public:
  SlotMarks(const Ring& ring, const LinkSetup& setup);

  /// The mark follows from the credit, so the paths of one connection set the same.
  void open(std::uint64_t epoch, const protocol::Credit& credit);
  /// Call before the credits for those slots are sent.
  void set();

  void on_arrival(const protocol::FrameHeader& header, std::uint32_t slot);
  /// Adds the arrivals to `whole`, and throws a FramesLost at the first that is not.
  void check(std::vector<protocol::FrameHeader>& whole);

 private:
  /// The start of a slot that a frame of that length shows to have been written, by its marks.
  std::size_t checked_bytes(std::size_t length) const;

  const Ring& ring_;
  /// Whether a slot's first word is marked too, for a frame that reaches no other mark.
  bool marks_head_;
  std::unique_ptr<FrameChecker> checker_;
  /// By slot.
  std::vector<std::uint64_t> marks_;
  std::vector<CheckedFrame> to_set_;
  std::vector<CheckedFrame> to_check_;
  std::vector<protocol::FrameHeader> arrivals_;
};

}  // namespace framewire::rdma
