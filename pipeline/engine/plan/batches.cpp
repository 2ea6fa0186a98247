#include "pipeline/engine/plan/batches.h"

#include <set>

#include "pipeline/engine/plan/roles.h"

namespace framewire {
namespace {

constexpr std::size_t kMostBytesForBatches = 2 * kGiB;
/// Over PCIe, an eighth of a frame takes about as long as a kernel that reads the whole of it, and its maps.
constexpr std::size_t kCopyShare = 8;

Batching wanted_by(const Plan& plan, const Plan::Segment& segment) {
  Batching batching;
  std::set<Memory> copied_to;
  for (const std::size_t index : segment.operations) {
    const Plan::Operation& operation = plan.operations[index];
    if (operation.place != Plan::Operation::Place::gpu) continue;
    batching.most_frames = std::max(batching.most_frames, operation.binding.together);
    if (operation.kind == Plan::Operation::Kind::copy)
      copied_to.insert(plan.values[operation.output.value()].memory);
  }
  batching.most_frames = std::min(batching.most_frames, kMaxSlots);
  batching.busy_launches += static_cast<std::uint32_t>(copied_to.size());
  return batching;
}

bool is_limited_by_copies(const Plan& plan, const Plan::Segment& segment) {
  std::size_t largest = 0;
  std::size_t copied = 0;
  for (const std::size_t index : segment.operations) {
    const Plan::Operation& operation = plan.operations[index];
    if (!operation.input) continue;
    const FrameFormat& format = plan.values[*operation.input].format;
    largest = std::max(largest, format.bytes());
    if (operation.kind == Plan::Operation::Kind::copy && format.is_plain_array()) copied += format.bytes();
  }
  return copied * kCopyShare > largest;
}

std::size_t frames_that_fit(const Plan& plan, bool on_gpu, std::size_t free_bytes) {
  const auto bytes_for = [&](std::uint32_t frames) {
    Plan sized = plan;
    sized.lanes = frames;
    if (plan.slots == 0) sized.slots = frames;
    std::size_t bytes = 0;
    for (const Allocation& one : allocations_of(sized))
      bytes += (one.memory == Memory::gpu) == on_gpu ? one.bytes() : 0;
    return bytes;
  };
  const std::size_t fixed = bytes_for(0);
  const std::size_t room = std::min(kMostBytesForBatches, (free_bytes - std::min(fixed, free_bytes)) / 4);
  return room / std::max<std::size_t>(bytes_for(1) - fixed, 1);
}

}  // namespace

Batching batching_of(const Plan& plan, const Plan::Segment& segment) {
  Batching batching = wanted_by(plan, segment);
  const bool keeps_slots = std::ranges::any_of(
      segment.operations, [&](std::size_t index) { return plan.operations[index].reads(0); });
  const std::uint32_t room = keeps_slots ? std::min(plan.slots, plan.lanes) : plan.lanes;
  batching.most_frames = std::clamp(room / (batching.busy_launches + 1), 1U, batching.most_frames);
  return batching;
}

std::uint32_t frames_for_batches(const Plan& plan) {
  std::uint32_t frames = 0;
  for (const Plan::Segment& segment : plan.segments) {
    const Batching batching = wanted_by(plan, segment);
    if (batching.most_frames > 1 && !is_limited_by_copies(plan, segment))
      frames = std::max(frames, std::min(batching.frames_at_once(), kMaxSlots));
  }
  return frames;
}

std::uint32_t as_many_as_fit(const Plan& plan, std::uint32_t frames, std::size_t free_host_bytes,
                             std::size_t free_gpu_bytes) {
  if (frames == 0) return 0;
  return static_cast<std::uint32_t>(std::min<std::size_t>(
      {frames, frames_that_fit(plan, false, free_host_bytes), frames_that_fit(plan, true, free_gpu_bytes)}));
}

bool source_may_outrun_gpu(const Plan& plan) {
  if (plan.values.front().format.is_compressed()) return true;
  // Those that come from a file, a peer or a device do cross it.
  const StepConfig& source = plan.config->source();
  const SourceType& type = plan.config->source_type();
  return type.placement(source) == SourceType::Placement::gpu && type.files(source, nullptr).empty() &&
         type.format(source).has_value();
}

}  // namespace framewire
