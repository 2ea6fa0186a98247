#pragma once

#include <optional>

#include "framewire/device.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/unique_fd.h"

namespace framewire {

enum class HugePages : std::uint8_t { automatic, require, off };

struct HostMemoryPolicy {
  HugePages huge_pages = HugePages::automatic;
  /// The NUMA node to prefer. With none, pages come from the allocating thread's node.
  std::optional<int> numa_node;
};

/// Zeroed memory with every page present, so that no frame pays for a page fault.
/// If `shareable`, another process can map it, and nobody can shrink it under that process.
Buffer allocate_host(std::size_t bytes, const HostMemoryPolicy& policy = {}, bool shareable = false);

/// Maps what another process allocated as shareable. Throws unless it holds at least `bytes`.
Buffer map_shared(UniqueFd fd, std::size_t bytes);

/// What can be allocated without swapping, within this process's control group too.
std::size_t available_host_bytes();

bool numa_node_exists(int node);

std::unique_ptr<Device> open_cpu(const HostMemoryPolicy& policy = {});

}  // namespace framewire
