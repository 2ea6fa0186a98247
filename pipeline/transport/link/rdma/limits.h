#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "pipeline/base/device/gpu.h"

namespace framewire::rdma {

/// Whether this host has an RDMA device.
bool devices_present();

/// How much host memory this process may register, unless there is no limit.
std::optional<std::size_t> locked_memory_limit();
/// How to lift that limit, in a shell and under systemd.
std::string locked_memory_remedy();

/// How large a ring each of so many links can register in host memory, and in a GPU's, unless there is no
/// known limit.
std::optional<std::size_t> registrable_host_bytes(std::size_t links = 1);
std::optional<std::size_t> registrable_gpu_bytes(const GpuProperties& gpu, std::size_t links = 1);

}  // namespace framewire::rdma
