#pragma once

#include <map>

#include "pipeline/base/core/range_set.h"
#include "stages/detectors/dectris/message.h"

namespace framewire::dectris {

/// Puts one series' images in the order of their numbers, and says which are lost, and why. It has no clock.
class ImageOrder {
 public:
  enum class Arrival : std::uint8_t { taken, late, repeated, past_the_end };

  struct Gap {
    Range ids;
    const char* reason = nullptr;
  };

  /// So many images may wait for an earlier one.
  explicit ImageOrder(std::size_t window) : window_(window) {}

  /// Before the first add(). `joined` is whether the series' start was missed.
  void set_series(std::optional<std::uint64_t> length, bool joined);

  Arrival add(Message image);
  /// Its place is kept as any other's, since a good copy may follow.
  void note_damaged(std::uint64_t id);

  /// The image whose turn it is, if it has come. One of the next two must follow.
  const Message* next() const;
  /// Returns how many more copies of it had come.
  std::size_t pass();
  void refuse();

  /// Whether images have come that wait for an earlier one.
  bool is_held_up() const { return !held_.empty() && next() == nullptr; }
  bool is_full() const { return held_.size() > window_; }
  /// Whether it is held up for an image that should have come by `time`.
  bool is_overdue(TimePoint time) const;
  /// While it is held up: gives up the next images that have one reason.
  Gap give_up();
  /// Likewise once the series is over and none is held. Nothing when all are accounted for.
  std::optional<Gap> give_up_rest();

  bool is_complete() const { return next_id_ == length_; }

 private:
  Gap give_up_before(std::uint64_t end, const char* reason);

  std::size_t window_;
  std::optional<std::uint64_t> length_;
  bool is_joining_ = false;
  std::uint64_t next_id_ = 0;
  /// Copies too, in case the first is damaged.
  std::multimap<std::uint64_t, Message> held_;
  // Each of these two forgets its lowest ranges when it has very many.
  RangeSet damaged_;
  RangeSet given_up_;
};

}  // namespace framewire::dectris
