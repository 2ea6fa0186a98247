#include "stages/detectors/dectris/image_order.h"

#include "stages/drop_reasons.h"

namespace framewire::dectris {
namespace {

void remember(RangeSet& set, Range ids) {
  constexpr std::size_t kMostRanges = 4096;
  set.insert(ids);
  if (set.range_count() > kMostRanges) set.take(1);
}

}  // namespace

void ImageOrder::set_series(std::optional<std::uint64_t> length, bool joined) {
  length_ = length;
  is_joining_ = joined;
}

ImageOrder::Arrival ImageOrder::add(Message image) {
  const std::uint64_t id = *image.image.id;
  if (length_ && id >= *length_) return Arrival::past_the_end;
  if (id < next_id_) return given_up_.contains(id) ? Arrival::late : Arrival::repeated;
  if (held_.count(id) > 1) return Arrival::repeated;
  held_.emplace(id, std::move(image));
  return Arrival::taken;
}

void ImageOrder::note_damaged(std::uint64_t id) {
  if (id >= next_id_ && id < kImageIdLimit) remember(damaged_, {id, 1});
}

const Message* ImageOrder::next() const {
  return !held_.empty() && held_.begin()->first == next_id_ ? &held_.begin()->second : nullptr;
}

std::size_t ImageOrder::pass() {
  is_joining_ = false;
  return held_.erase(next_id_++) - 1;
}

void ImageOrder::refuse() {
  is_joining_ = false;
  held_.erase(held_.begin());
  note_damaged(next_id_);
}

bool ImageOrder::is_overdue(TimePoint time) const {
  if (!is_held_up() || held_.begin()->second.arrival > time) return false;
  // One image far ahead of the rest may only have a wrong number, and is no reason to give those up.
  const std::uint64_t lowest = held_.begin()->first;
  return is_joining_ || lowest - next_id_ <= window_ || held_.rbegin()->first > lowest;
}

ImageOrder::Gap ImageOrder::give_up() {
  return give_up_before(held_.begin()->first, is_joining_ ? kBeforeJoining : kMissing);
}

std::optional<ImageOrder::Gap> ImageOrder::give_up_rest() {
  const std::uint64_t end = length_.value_or(damaged_.first_missing(next_id_));
  if (next_id_ == end) return std::nullopt;
  return give_up_before(end, damaged_.overlaps({next_id_, end - next_id_}) ? kMissing : kEndedEarly);
}

ImageOrder::Gap ImageOrder::give_up_before(std::uint64_t end, const char* reason) {
  damaged_.erase_below(next_id_);
  if (damaged_.contains(next_id_)) {
    end = std::min(end, damaged_.first_missing(next_id_));
    reason = kDamaged;
    is_joining_ = false;
  } else if (!damaged_.empty()) {
    end = std::min(end, damaged_.lowest());
  }
  const Range ids{next_id_, end - next_id_};
  next_id_ = end;
  remember(given_up_, ids);
  return {ids, reason};
}

}  // namespace framewire::dectris
