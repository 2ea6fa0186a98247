#include "pipeline/transport/link/bond/path_load.h"

#include <algorithm>

namespace framewire {

void PathLoad::on_sent(std::uint64_t credit, std::size_t bytes, TimePoint now) {
  if (is_idle()) since_ = now;
  under_way_.push_back({credit, bytes});
  bytes_under_way_ += bytes;
}

void PathLoad::on_landed(std::uint64_t credit, TimePoint now) {
  constexpr double kMemory = 0.875;
  if (!std::ranges::binary_search(under_way_, credit, {}, &Frame::credit)) return;
  recent_seconds_ = kMemory * recent_seconds_ + to_seconds(now - since_);
  recent_bytes_ *= kMemory;
  since_ = now;
  for (; !is_idle() && under_way_.front().credit <= credit; under_way_.pop_front()) {
    recent_bytes_ += static_cast<double>(under_way_.front().bytes);
    bytes_under_way_ -= under_way_.front().bytes;
  }
}

std::optional<double> PathLoad::seconds_per_byte() const {
  if (recent_seconds_ <= 0) return std::nullopt;
  return recent_seconds_ / recent_bytes_;
}

/// A path that seemed slow gets no frames by which to show that it no longer is. If it still is, trying it
/// this seldom holds the stream up for a twentieth of the time.
bool PathLoad::is_due_another_chance(std::size_t bytes, TimePoint now) const {
  constexpr double kFrameTimes = 20;
  const std::optional<double> pace = seconds_per_byte();
  return pace && is_idle() && to_seconds(now - since_) > kFrameTimes * *pace * static_cast<double>(bytes);
}

std::size_t PathLoad::choose(std::span<PathLoad* const> paths, std::size_t bytes, TimePoint now) {
  // One that is not measured yet is taken to be as fast as any. With none measured, any pace will do.
  double fastest = 1;
  for (const PathLoad* path : paths) fastest = std::min(fastest, path->seconds_per_byte().value_or(fastest));
  const auto finish = [&](const PathLoad* path) {
    return static_cast<double>(path->bytes_under_way_ + bytes) * path->seconds_per_byte().value_or(fastest);
  };
  auto chosen = std::ranges::min_element(paths, {}, finish);
  // While the best is idle too, there is nothing to gain.
  if (!(*chosen)->is_idle()) {
    const auto rested =
        std::ranges::find_if(paths, [&](auto* one) { return one->is_due_another_chance(bytes, now); });
    if (rested != paths.end()) {
      chosen = rested;
      // Its pace stands until this frame has landed, and is then that frame's.
      constexpr double kNextToNothing = 1e-6;
      (*chosen)->recent_seconds_ *= kNextToNothing;
      (*chosen)->recent_bytes_ *= kNextToNothing;
    }
  }
  return static_cast<std::size_t>(chosen - paths.begin());
}

}  // namespace framewire
