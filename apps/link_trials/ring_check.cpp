#include "apps/link_trials/ring_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace framewire::trials {

void RingCheck::note(const FinishedFrame& done) {
  in_order_ &= done.id == frames_++;
  id_in_slot_[done.place.slot] = done.id;
  last_lane_ = done.place.lane;
}

std::uint64_t RingCheck::compare(const Ring& ring, Device& device) const {
  if (!in_order_) throw RunError("frames were missing or out of order");
  std::uint64_t compared = 0;
  for (std::uint32_t slot = 0; slot < id_in_slot_.size(); ++slot) {
    // A slot may have had only a damaged frame, which came again into another.
    if (!id_in_slot_[slot]) continue;
    compare_frame(*id_in_slot_[slot], ring.slot(slot), converted_, device);
    ++compared;
  }
  return compared;
}

void RingCheck::compare_last_output(const Ring& outputs, Device& device) const {
  if (frames_ > 0) compare_frame(frames_ - 1, outputs.slot(last_lane_), true, device);
}

void RingCheck::compare_frame(std::uint64_t id, const std::byte* found, bool converted,
                              Device& device) const {
  std::vector<std::byte> sent(pattern_.format.bytes());
  pattern_.draw(id, sent.data());
  pattern_.stamp(id, sent.data());
  std::vector<float> as_floats;
  if (converted) {
    const auto* pixels = reinterpret_cast<const std::uint16_t*>(sent.data());
    as_floats.assign(pixels, pixels + pattern_.format.elements());
  }
  const auto expected = converted ? std::as_bytes(std::span(as_floats)) : std::as_bytes(std::span(sent));
  std::vector<std::byte> actual(expected.size());
  device.copy_now(actual.data(), found, actual.size());
  if (std::ranges::equal(actual, expected)) return;
  throw RunError(fmt::format("frame {} arrived with wrong bytes, from byte {} of {} on", id,
                             std::ranges::mismatch(actual, expected).in1 - actual.begin(), actual.size()));
}

double RingCheck::expected_sum() const {
  double total = 0;
  std::vector<std::uint16_t> frame(pattern_.format.elements());
  auto* bytes = reinterpret_cast<std::byte*>(frame.data());
  const auto stamp_end =
      frame.begin() + static_cast<std::ptrdiff_t>(pattern_.stamp_bytes() / sizeof(std::uint16_t));
  for (std::uint64_t image = 0; image < pattern_.distinct; ++image) {
    pattern_.draw(image, bytes);
    const double unstamped = std::accumulate(stamp_end, frame.end(), 0.0);
    for (std::uint64_t id = image; id < frames_; id += pattern_.distinct) {
      pattern_.stamp(id, bytes);
      total += std::accumulate(frame.begin(), stamp_end, unstamped);
    }
  }
  return total;
}

}  // namespace framewire::trials
