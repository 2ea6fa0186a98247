#include "pipeline/engine/graph/host_reach.h"

#include <fmt/core.h>

#include "pipeline/engine/plan/batches.h"

namespace framewire {
namespace {

bool is_out_of_reach(const Plan::Value& value, const GpuProperties& gpu) {
  return value.memory == Memory::pinned && value.shareable && !gpu.addresses_registered_memory;
}

}  // namespace

std::uint64_t paced_copy_ns(const Plan& plan, const Plan::Operation& operation, const GpuProperties& gpu) {
  // PCIe 5 x16. Too high a guess only spares the incoming frames less; too low a one would hold them up.
  constexpr double kLikelyBytesPerNs = 64;
  const FrameFormat& incoming = plan.values.front().format;
  if (operation.kind != Plan::Operation::Kind::copy || gpu.coherent_with_host || !incoming.is_plain_array() ||
      incoming.bytes() <= kSmallFrameBytes || source_may_outrun_gpu(plan))
    return 0;
  const Plan::Value& copy = plan.values[operation.output.value()];
  if (!copy.format.is_compressed() || copy.memory != Memory::pinned || is_out_of_reach(copy, gpu)) return 0;
  return static_cast<std::uint64_t>(static_cast<double>(incoming.bytes()) /
                                    gpu.pcie_bytes_per_ns.value_or(kLikelyBytesPerNs));
}

void check_host_reach(const Plan& plan, const Plan::Operation& operation, const GpuProperties& gpu) {
  if (operation.place != Plan::Operation::Place::gpu || operation.kind == Plan::Operation::Kind::copy) return;
  for (std::size_t index = 0; index < plan.values.size(); ++index) {
    const Plan::Value& value = plan.values[index];
    if ((operation.reads(index) || operation.writes(index)) && is_out_of_reach(value, gpu)) {
      throw InputError(fmt::format(
          "{}: this GPU's kernels cannot reach '{}' in memory that shm:// shares; send it by tcp://",
          plan.label_of(operation), value.label));
    }
  }
}

}  // namespace framewire
