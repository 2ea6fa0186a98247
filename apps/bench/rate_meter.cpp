#include "apps/bench/rate_meter.h"

#include <algorithm>

namespace framewire::bench {

void RateMeter::add(TimePoint begun, TimePoint done) {
  start_ = count_++ == 0 ? begun : std::min(start_, begun);
  last_ = done;
  if (marks_.empty() || done - marks_.back().time >= spacing_) marks_.push_back({done, count_});
}

double RateMeter::steady_rate() const {
  constexpr std::uint64_t kFewest = 64;
  const auto warm = std::ranges::lower_bound(marks_, start_ + (last_ - start_) / 5, {}, &Mark::time);
  // What was under way at the mark counts as done after it, which would flatter a run of a few bursts.
  if (warm == marks_.end() || count_ - warm->count < kFewest || warm->time - start_ > (last_ - start_) / 3)
    return rate_over(start_, last_);
  return static_cast<double>(count_ - warm->count) / to_seconds(last_ - warm->time);
}

double RateMeter::rate_over(TimePoint start, TimePoint end) const {
  return static_cast<double>(count_) / std::max(to_seconds(end - start), 1e-9);
}

}  // namespace framewire::bench
