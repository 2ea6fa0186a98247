#include "stages/sources/camera/gap_finder.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace framewire::camera {
namespace {

/// GigE Vision's 16-bit block IDs run from 1 to this, and then from 1 again.
constexpr std::uint64_t kBlockIdCycle = 65535;

}  // namespace

Gap GapFinder::before(const Capture& capture) {
  refused_frames_ += capture.refused_frames;
  if (!capture.block_id) {
    ++unnumbered_;
    return {};
  }
  if (*capture.block_id > kBlockIdCycle) may_wrap_ = false;
  const std::uint64_t frames = frames_before(*capture.block_id);
  last_block_id_ = capture.block_id;
  return close_gap(frames);
}

std::uint64_t GapFinder::frames_before(std::uint64_t block_id) const {
  if (!last_block_id_) return unnumbered_;
  const bool rose = block_id > *last_block_id_;
  if (!may_wrap_) return rose ? block_id - *last_block_id_ - 1 : unnumbered_;

  const std::uint64_t frames = (block_id + 2 * kBlockIdCycle - *last_block_id_ - 1) % kBlockIdCycle;
  // While the ring was full the IDs may have gone round, which only the count of refusals shows.
  const double cycles = std::round((refused_frames_ - static_cast<double>(frames)) / kBlockIdCycle);
  // A step back that refusals do not explain: the camera has begun to count anew.
  if (!rose && cycles < 0) return unnumbered_;
  return frames + static_cast<std::uint64_t>(std::max(cycles, 0.0)) * kBlockIdCycle;
}

Gap GapFinder::close_gap(std::uint64_t frames) {
  const std::uint64_t incomplete = std::min(std::exchange(unnumbered_, 0), frames);
  // A frame that finds a slot only half-way through lacks its start for that reason too.
  if (std::exchange(refused_frames_, 0) > 0) return {.no_free_slot = frames};
  return {.incomplete = incomplete, .missing = frames - incomplete};
}

}  // namespace framewire::camera
