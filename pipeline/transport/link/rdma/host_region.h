#pragma once

#include <optional>

#include "framewire/device.h"
#include "pipeline/transport/link/rdma/handles.h"

namespace framewire::rdma {

/// Registers host memory. If the locked-memory limit is in the way, the error gives the figures and the fix.
MemoryRegion register_host(ibv_pd* domain, const Buffer& buffer, unsigned access,
                           std::optional<std::uint64_t> iova = std::nullopt);

/// A block of host memory that is registered for as long as it lives.
struct HostRegion {
  HostRegion(ibv_pd* domain, std::size_t bytes, unsigned access);

  ibv_sge piece(std::size_t offset, std::size_t bytes) const {
    return {address_of(buffer.data() + offset), static_cast<std::uint32_t>(bytes), region->lkey};
  }

  Buffer buffer;
  MemoryRegion region;
};

}  // namespace framewire::rdma
