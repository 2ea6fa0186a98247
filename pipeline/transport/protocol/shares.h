#pragma once

#include "pipeline/transport/protocol/sender_machine.h"

namespace framewire::protocol {

/// What a sender that has restarted can tell of the frames that its predecessor dealt to several receivers.
/// Each receiver knows only its own share, so until all have told, any frame may be with one that has not.
class Shares {
 public:
  Shares(std::size_t receivers, std::uint64_t first_id) : told_(receivers), first_id_(first_id) {}

  /// Only a receiver's first word counts, as the later ones repeat what this sender has told it.
  void on_told(std::size_t receiver, const SenderMachine::Holdings& holdings);
  void on_transmitted(std::uint64_t id);

  bool has_told(std::size_t receiver) const { return told_[receiver]; }
  /// Whether to go on now would be to send a silent receiver's whole share again.
  bool should_wait() const { return resumed_ && !all_told() && inherited_floor_ == 0; }
  /// Frames that are with two receivers, or may be. `at_end` adds those that the silent ones may have.
  std::uint64_t possibly_duplicated(bool at_end) const;
  /// Whether frames that one receiver has lost lie below another's floor, and so would never be sent again.
  bool hides_a_loss() const;

 private:
  bool all_told() const { return std::ranges::all_of(told_, std::identity()); }

  std::vector<bool> told_;
  std::uint64_t first_id_;
  bool resumed_ = false;
  /// The highest floor of a receiver that has outlived the last sender, and does not have all below it.
  std::uint64_t inherited_floor_ = 0;
  /// How many frames the receivers can account for.
  std::uint64_t accounted_ = 0;
  bool any_blank_ = false;
  bool any_lost_ = false;
  /// Both are kept until all have told.
  RangeSet held_;
  RangeSet transmitted_;
  std::uint64_t frames_transmitted_ = 0;
  std::uint64_t doubled_ = 0;
};

}  // namespace framewire::protocol
