// How many frames a GPU segment launches together, and the room that this takes.
#pragma once

#include "pipeline/engine/plan/plan.h"

namespace framewire {

struct Batching {
  std::uint32_t most_frames = 1;
  /// So many launches under way keep the GPU busy, and its copy engines too.
  std::uint32_t busy_launches = 2;

  /// For those launches, and for the one that gathers meanwhile.
  std::uint32_t frames_at_once() const { return (busy_launches + 1) * most_frames; }
};

/// As far as the plan's slots and lanes allow.
Batching batching_of(const Plan& plan, const Plan::Segment& segment);

/// How many frames should fit in the steps at once for batches to form, or 0 if they would gain nothing.
std::uint32_t frames_for_batches(const Plan& plan);

/// Up to `frames`: as many as have lanes, and slots too if the plan has none yet, in a modest part of what is
/// free.
std::uint32_t as_many_as_fit(const Plan& plan, std::uint32_t frames, std::size_t free_host_bytes,
                             std::size_t free_gpu_bytes);

/// Whether frames can come faster than a kernel takes them. Whole ones that cross PCIe cannot.
bool source_may_outrun_gpu(const Plan& plan);

}  // namespace framewire
