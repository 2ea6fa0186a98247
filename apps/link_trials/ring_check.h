#pragma once

#include <map>

#include "pipeline/engine/run_stream.h"
#include "stages/sources/test_pattern.h"

namespace framewire::trials {

/// Compares the frames that are left in a receiver's ring after a stream with those that were sent.
/// Doing it afterwards takes nothing from the rate being measured.
class RingCheck {
 public:
  /// With `converted`, the ring holds the pattern's u16 values as f32.
  RingCheck(TestPattern pattern, bool converted) : pattern_(std::move(pattern)), converted_(converted) {}

  void note(const FinishedFrame& done);
  /// Returns how many frames it compared. Throws a RunError at a wrong byte or a frame out of order.
  std::uint64_t compare(const Ring& ring, Device& device) const;
  /// The same for the last frame's output, in a lane of `outputs`, which is f32.
  void compare_last_output(const Ring& outputs, Device& device) const;
  /// The sum of every pixel of every frame, which are u16.
  double expected_sum() const;

 private:
  void compare_frame(std::uint64_t id, const std::byte* found, bool converted, Device& device) const;

  TestPattern pattern_;
  bool converted_;
  std::vector<std::optional<std::uint64_t>> id_in_slot_ =
      std::vector<std::optional<std::uint64_t>>(kMaxSlots);
  std::uint32_t last_lane_ = 0;
  std::uint64_t frames_ = 0;
  bool in_order_ = true;
};

}  // namespace framewire::trials
