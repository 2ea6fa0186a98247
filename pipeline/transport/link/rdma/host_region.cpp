#include "pipeline/transport/link/rdma/host_region.h"

#include <fmt/core.h>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/text.h"
#include "pipeline/base/device/host_memory.h"
#include "pipeline/transport/link/rdma/limits.h"
#include "pipeline/transport/link/rdma/verbs_error.h"

namespace framewire::rdma {

MemoryRegion register_host(ibv_pd* domain, const Buffer& buffer, unsigned access,
                           std::optional<std::uint64_t> iova) {
  MemoryRegion region(ibv_reg_mr_iova2(domain, buffer.data(), buffer.size(),
                                       iova.value_or(address_of(buffer.data())), access));
  if (region) return region;
  const int error = errno;
  if (const auto limit = locked_memory_limit(); limit && (error == ENOMEM || error == EPERM)) {
    throw RunError(
        fmt::format("ibv_reg_mr failed: {}. Registering needs {} of locked memory ({} KiB) besides what is "
                    "locked already, and the limit is {} ({} KiB). Remedy: {}",
                    errno_text(error), human_bytes(buffer.size()), buffer.size() / kKiB, human_bytes(*limit),
                    *limit / kKiB, locked_memory_remedy()));
  }
  throw_verbs_error("ibv_reg_mr", error);
}

HostRegion::HostRegion(ibv_pd* domain, std::size_t bytes, unsigned access)
    : buffer(allocate_host(bytes)), region(register_host(domain, buffer, access)) {}

}  // namespace framewire::rdma
