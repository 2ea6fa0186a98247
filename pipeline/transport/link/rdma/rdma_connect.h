#pragma once

#include "pipeline/transport/link/connecting.h"

namespace framewire {

/// This host cannot use RDMA for the address, however long we wait.
class NoRdma : public RunError {
 public:
  explicit NoRdma(const std::string& why)
      : RunError("cannot use RDMA: " + why +
                 ". 'framewire doctor' shows what is missing; tcp:// and shm:// need no RDMA"),
        reason(why) {}

  std::string reason;
};

/// A `ticket` is for a link that has no handshake: only the peer that was told it by other means gets in.
std::unique_ptr<Listener> listen_rdma(const LinkOptions& options, std::optional<std::uint64_t> ticket = {});
std::unique_ptr<Link> dial_rdma(const LinkOptions& options, const ConnectTimer& timer,
                                std::uint64_t ticket = 0);

}  // namespace framewire
