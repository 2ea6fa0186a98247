#pragma once

#include "stages/sources/camera/camera.h"

namespace framewire::camera {

/// Frames in a row that cannot be handed on, by cause.
struct Gap {
  std::uint64_t incomplete = 0;
  std::uint64_t missing = 0;
  std::uint64_t no_free_slot = 0;

  bool operator==(const Gap&) const = default;
};

/// Finds the frames that one connection's block IDs leave out.
class GapFinder {
 public:
  explicit GapFinder(Camera::Bus bus) : may_wrap_(bus == Camera::Bus::gige) {}

  /// The gap before `capture`. One without a block ID has none, and is part of the next gap.
  Gap before(const Capture& capture);
  /// The captures without a block ID that no other has followed.
  Gap at_end() { return close_gap(unnumbered_); }

 private:
  std::uint64_t frames_before(std::uint64_t block_id) const;
  Gap close_gap(std::uint64_t frames);

  bool may_wrap_;
  std::optional<std::uint64_t> last_block_id_;
  std::uint64_t unnumbered_ = 0;
  double refused_frames_ = 0;
};

}  // namespace framewire::camera
