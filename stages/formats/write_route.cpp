#include "stages/formats/write_route.h"

#include <algorithm>

namespace framewire {

void WriteRoute::note(std::uint64_t bytes, TimePoint begun, TimePoint ended, std::uint64_t backlog) {
  constexpr std::uint64_t kLongestWait = 512;
  if (round_.bytes == 0) round_ = {begun, backlog};
  round_.bytes += bytes;
  round_.seconds += to_seconds(ended - begun);
  // A round that has lost already ends there, so that a slow disk holds the stream up only briefly.
  const bool has_lost =
      is_direct_ && round_.seconds * cached_rate_ > static_cast<double>(std::max(kRoundBytes, round_.bytes));
  if (round_.bytes < kRoundBytes && !has_lost) return;

  const auto written = static_cast<double>(round_.bytes);
  if (!is_direct_) cached_rate_ = written / round_.seconds;
  const bool cache_would_be_busy = 2 * written > cached_rate_ * to_seconds(ended - round_.begun);
  if (has_lost) {
    is_direct_ = false;
    rounds_to_wait_ = next_wait_;
    next_wait_ = std::min(4 * next_wait_, kLongestWait);
  } else if (rounds_to_wait_ > 0) {
    --rounds_to_wait_;
  } else {
    const bool disk_keeps_up = is_direct_ || backlog <= round_.backlog_before + round_.bytes / 4;
    is_direct_ = cache_would_be_busy && disk_keeps_up;
  }
  round_ = {};
}

void WriteRoute::rule_out_direct() {
  is_direct_ = false;
  rounds_to_wait_ = UINT64_MAX;
}

}  // namespace framewire
