#pragma once

#include "pipeline/link/connecting.h"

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

std::unique_ptr<Listener> listen_rdma(const LinkOptions& options);
std::unique_ptr<Link> dial_rdma(const LinkOptions& options, const Patience& patience);

}  // namespace framewire
