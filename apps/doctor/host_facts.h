#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/base/device/gpu.h"

namespace framewire {

/// What libibverbs says of one device.
struct NicFacts {
  /// Such as "mlx5_0".
  std::string name;
  /// Why it cannot be opened, or empty if it can.
  std::string error;
  /// Whether its driver registers dma-bufs.
  bool dmabuf = false;
  /// In bytes, by port number.
  std::map<int, int> active_mtu;
};

struct GpuFacts {
  GpuProperties properties;
  /// Why it cannot be opened, or empty if it can.
  std::string error;
  /// Why a test kernel failed on it, or empty if its result was right.
  std::string kernel_error;
};

/// What /sys and /proc do not say.
struct HostFacts {
  GpuCensus census;
  /// In CUDA's order.
  std::vector<GpuFacts> gpus;
  /// Absent if this process may lock any amount.
  std::optional<std::size_t> locked_memory_limit;
  std::vector<NicFacts> nics;
  /// Why /dev/infiniband/rdma_cm cannot be opened, or empty if it can or there is no NIC.
  std::string rdma_cm_error;
};

/// Opens every NIC, and runs a kernel on every GPU, and so starts CUDA in this process. Errors become facts;
/// it never throws.
HostFacts gather_host_facts();

}  // namespace framewire
