#include "stages/sources/roce/notice.h"

#include <fmt/core.h>

#include <algorithm>

#include "framewire/error.h"
#include "pipeline/base/core/clock.h"

namespace framewire::roce {

Notice Sequence::next(std::uint32_t immediate) {
  const auto slot = bits_of(immediate, layout_.slot_bits);
  const auto count = bits_of(immediate, layout_.count_bits);
  if (slot && *slot >= layout_.slots) {
    throw RunError(
        fmt::format("the immediate {:#010x} names slot {}, and there are {}; make 'immediate' and 'slots' "
                    "agree with the sender",
                    immediate, *slot, layout_.slots));
  }
  const auto step = count ? count_step(*count) : std::nullopt;
  const std::int64_t turns = turns_to(slot, count.value_or(0), step);
  const bool restarted = step && *step < 0;
  restarts_ += restarted ? 1 : 0;
  repeats_ += step == 0 ? 1 : 0;
  last_ = {.turn = last_.turn + turns,
           .index = last_.index + (restarted ? 1 : step.value_or(turns)),
           .count = count,
           .has_frame = step != 0,
           .time_ns = utc_now_ns()};
  return last_;
}

std::optional<std::int64_t> Sequence::count_step(std::uint64_t count) const {
  const std::uint64_t bits = layout_.count_bits.value().count;
  if (last_.count) return counter_step(*last_.count, count, bits);
  if (!layout_.first_count) return std::nullopt;
  return static_cast<std::int64_t>(low_bits(count - *layout_.first_count, bits)) + 1;
}

std::int64_t Sequence::turns_to(std::optional<std::uint64_t> slot, std::uint64_t count,
                                std::optional<std::int64_t> step) const {
  if (layout_.by_send || (!slot && !step)) return 1;
  const std::int64_t slots = layout_.slots;
  if (!slot && *step < 0)
    slot = low_bits(count - layout_.first_count.value_or(count), layout_.count_bits.value().count) %
           layout_.slots;
  const std::int64_t reached = slot ? static_cast<std::int64_t>(*slot) : last_.turn + *step;
  const std::int64_t ahead = ((reached - last_.turn - 1) % slots + slots) % slots + 1;
  // RC loses no notice, so no slot was written unseen.
  if (layout_.reliable || !step) return ahead;
  // Before a new start, any number may have been.
  if (*step < 0) return ahead + slots;
  return ahead + std::max<std::int64_t>(0, *step - ahead) / slots * slots;
}

}  // namespace framewire::roce
