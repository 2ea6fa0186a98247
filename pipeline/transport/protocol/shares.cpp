#include "pipeline/transport/protocol/shares.h"

namespace framewire::protocol {

void Shares::on_told(std::size_t receiver, const SenderMachine::Holdings& holdings) {
  if (told_[receiver] || told_.size() == 1) return;
  told_[receiver] = true;
  const Range below{first_id_, holdings.floor.id - std::min(holdings.floor.id, first_id_)};
  const std::uint64_t known = holdings.floor.below.total() + holdings.completed.count() + holdings.dropped;
  resumed_ |= below.count > 0 || known > 0;
  accounted_ += known;
  any_blank_ |= holdings.doubts.doubt == Doubt::blank;
  any_lost_ |= holdings.doubts.doubt == Doubt::lost_frames;

  RangeSet own = holdings.completed;
  if (holdings.floor.below.completed >= below.count) {
    own.insert(below);
  } else {
    inherited_floor_ = std::max(inherited_floor_, below.end());
    doubled_ += transmitted_.count_in(below);
  }
  doubled_ +=
      holdings.doubts.unlisted + own.common_with(held_).count() + own.common_with(transmitted_).count();
  for (const Range& ids : holdings.doubts.under_way)
    doubled_ += transmitted_.count_in(ids) + held_.count_in(ids);
  if (all_told()) {
    held_ = transmitted_ = {};
  } else {
    held_.insert_all(own);
  }
}

void Shares::on_transmitted(std::uint64_t id) {
  if (told_.size() == 1 || all_told()) return;
  ++frames_transmitted_;
  // Past the limit the frames between count too, which errs on the safe side.
  const std::uint64_t from = transmitted_.range_count() < kMaxHoles ? id : std::min(id, transmitted_.end());
  transmitted_.insert({from, id + 1 - from});
}

std::uint64_t Shares::possibly_duplicated(bool at_end) const {
  return doubled_ + (at_end && resumed_ && !all_told() ? frames_transmitted_ : 0);
}

bool Shares::hides_a_loss() const {
  return inherited_floor_ > 0 &&
         (any_lost_ || (any_blank_ && all_told() && accounted_ < inherited_floor_ - first_id_));
}

}  // namespace framewire::protocol
