#pragma once

#include <array>
#include <vector>

#include "pipeline/engine/plan/plan.h"

namespace framewire {

/// What the host has of the frame in one lane, beside its buffers. A launch or a sink is lent parts of it.
struct Lane {
  explicit Lane(const Plan& plan);

  /// For another frame, with the fields that the source gave it.
  void begin(const FrameStamp& frame);
  /// Gives `stamp` the frame's fields at `places`, and the length of `value`.
  void fill(FrameStamp& stamp, const std::vector<std::size_t>& places,
            std::optional<std::size_t> value) const;

  const Plan* plan;
  std::uint64_t id = 0;
  std::int64_t time_ns = 0;
  /// As the plan's NumberLayout has them.
  std::vector<Number> numbers;
  /// By value.
  std::vector<std::uint32_t> lengths;
  /// By gate.
  std::array<bool, kMaxSteps> passes{};
  std::vector<FrameStamp> operation_stamps;
  std::vector<FrameStamp> tap_stamps;
};

}  // namespace framewire
