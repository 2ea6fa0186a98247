#pragma once

#include <optional>

#include "pipeline/transport/protocol/messages.h"

namespace framewire::protocol {

/// What became of a stream's frames between one sender and one receiver. Both keep one, and exchange them
/// on each new connection, so that whichever has restarted learns what it has missed.
///
/// Fates are kept by ID above the floor and only counted below it, so memory does not grow with the stream.
/// A fate is the reason for which a frame was dropped, or empty if it was completed.
class History {
 public:
  explicit History(std::uint64_t first_id = 0) : first_id_(first_id), floor_(first_id) {}

  /// IDs whose fate is known already keep it.
  void note(Range ids, const std::string& fate);
  bool knows(std::uint64_t id) const { return known_.contains(id); }
  /// Below the floor every frame reads as completed.
  std::optional<std::string> fate_of(std::uint64_t id) const;
  const RangeSet& known() const { return known_; }

  std::uint64_t floor() const { return floor_; }
  const Tally& below_floor() const { return below_floor_; }
  /// Every frame below `floor` is settled, here or with another receiver.
  void raise_floor(std::uint64_t floor);
  void raise_floor_over_known() { raise_floor(known_.first_missing(floor_)); }
  /// Raises the floor to the peer's, and returns the frames that only the peer had counted.
  Tally merge(const Floor& peers);

  /// How many frames below the floor have no fate here.
  std::uint64_t uncounted() const {
    return floor_ - first_id_ - std::min(floor_ - first_id_, below_floor_.total());
  }
  /// Counts frames below the floor whose IDs are not known.
  void count_below_floor(const Tally& frames) { below_floor_.add(frames); }
  /// Below the floor and above.
  Tally tally() const;

  // Above the floor.
  const RangeSet& completed() const { return completed_; }
  const std::map<std::string, RangeSet>& dropped() const { return dropped_; }
  /// Both, as messages.
  std::vector<Settled> above_floor() const;
  /// The ID after the last frame that was completed, or the floor.
  std::uint64_t reached() const { return std::max(floor_, completed_.end()); }
  bool any_completed() const { return below_floor_.completed > 0 || !completed_.empty(); }

 private:
  std::uint64_t first_id_;
  std::uint64_t floor_;
  Tally below_floor_;
  RangeSet known_;
  RangeSet completed_;
  std::map<std::string, RangeSet> dropped_;
};

}  // namespace framewire::protocol
