#pragma once

#include <deque>
#include <optional>
#include <span>

#include "pipeline/base/core/clock.h"

namespace framewire {

/// What a sender has under way on one path, and how fast that path has been. Pure.
class PathLoad {
 public:
  void on_sent(std::uint64_t credit, std::size_t bytes, TimePoint now);
  /// That frame has come, and so have those before it. A credit that was not used here is passed over.
  void on_landed(std::uint64_t credit, TimePoint now);
  bool is_idle() const { return under_way_.empty(); }

  /// Which of `paths` would deliver a frame of that length first. Frames are handed on in order, so one on a
  /// slow path holds up all behind it.
  static std::size_t choose(std::span<PathLoad* const> paths, std::size_t bytes, TimePoint now);

 private:
  struct Frame {
    std::uint64_t credit;
    std::size_t bytes;
  };

  std::optional<double> seconds_per_byte() const;
  bool is_due_another_chance(std::size_t bytes, TimePoint now) const;

  std::deque<Frame> under_way_;
  std::size_t bytes_under_way_ = 0;
  /// When it last became busy, or a frame landed.
  TimePoint since_;
  // Sums in which older frames count for less.
  double recent_seconds_ = 0;
  double recent_bytes_ = 0;
};

}  // namespace framewire
