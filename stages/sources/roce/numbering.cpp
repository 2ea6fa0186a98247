#include "stages/sources/roce/numbering.h"

#include <algorithm>
#include <string_view>

#include "stages/drop_reasons.h"

namespace framewire::roce {

void Numbering::settle(const Verdict& verdict) {
  const std::int64_t index = verdict.notice.index + correction_;
  if (verdict.reason != nullptr) {
    refuse(verdict, index, verdict.reason);
  } else if (verdict.count) {
    settle_by_trailer(verdict, *verdict.count);
  } else {
    publish(verdict, index);
  }
}

void Numbering::give_up_to(std::uint64_t frames) {
  drop_until(static_cast<std::int64_t>(frames), kRoceMissing);
}

void Numbering::settle_by_trailer(const Verdict& verdict, std::uint64_t count) {
  const std::int64_t expected = verdict.notice.index + correction_;
  if (!first_count_) first_count_ = count - static_cast<std::uint64_t>(expected);
  const std::int64_t step = counter_step(*first_count_ + static_cast<std::uint64_t>(expected), count,
                                         8 * layout_.trailer.count.value().count);
  // It is the next lap's frame, whose own notice is on the way.
  if (step > 0 && verdict.was_close) return refuse(verdict, expected, kRoceOverrun);
  // Only a trailer that is not what its keys say has a count so far off.
  constexpr std::int64_t kFarthest = std::int64_t{1} << 48;
  if (step > kFarthest || step < -kFarthest) return refuse(verdict, expected, kRoceStale);
  std::int64_t index = expected + step;
  if (index < next_index_ && has_restarted(index)) {
    ++totals_.restarts;
    index = next_index_ + unnumbered_;
    first_count_ = count - static_cast<std::uint64_t>(index);
  }
  correction_ = index - verdict.notice.index;
  index < next_index_ ? refuse(verdict, expected, kRoceStale) : publish(verdict, index);
}

/// A slot that a lap has missed still holds an old frame, with a good CRC. Two laps of those cannot rise.
bool Numbering::has_restarted(std::int64_t index) {
  rising_ = index > std::exchange(last_behind_, index) ? rising_ + 1 : 1;
  return layout_.by_send || rising_ > 2 * std::uint64_t{layout_.slots};
}

void Numbering::publish(const Verdict& verdict, std::int64_t index) {
  // Frames that seemed to be of the past stood for new ones, if there is a gap for them.
  const std::int64_t stale = std::min(unnumbered_, index - next_index_);
  totals_.repeats -= static_cast<std::uint64_t>(stale);
  drop_until(next_index_ + stale, kRoceStale);
  drop_until(index, kRoceMissing);
  totals_.whole += intake_.publish({first_id_ + static_cast<std::uint64_t>(index), verdict.notice.time_ns},
                                   verdict.slot.value());
  next_index_ = index + 1;
  rising_ = 0;
  unnumbered_ = 0;
}

void Numbering::refuse(const Verdict& verdict, std::int64_t index, const char* reason) {
  if (verdict.slot) intake_.give_back(*verdict.slot);
  if (index < next_index_) {
    ++totals_.repeats;
    ++unnumbered_;
    return;
  }
  drop_until(index, kRoceMissing);
  const std::uint64_t counted = drop_until(index + 1, reason);
  if (std::string_view(reason) == kRoceIncomplete) totals_.incomplete += counted;
}

std::uint64_t Numbering::drop_until(std::int64_t index, const char* reason) {
  if (index <= next_index_) return 0;
  const auto first = static_cast<std::uint64_t>(std::exchange(next_index_, index));
  return intake_.drop({first_id_ + first, static_cast<std::uint64_t>(index) - first}, reason);
}

}  // namespace framewire::roce
