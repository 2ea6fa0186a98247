// Calls that queue pairs need, with the connection manager or without.
#pragma once

#include <fcntl.h>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/log.h"
#include "pipeline/transport/link/rdma/verbs_error.h"

namespace framewire::rdma {

inline void make_nonblocking(int fd) {
  if (::fcntl(fd, F_SETFL, ::fcntl(fd, F_GETFL) | O_NONBLOCK) != 0)
    throw_errno("cannot set an RDMA channel's mode");
}

inline void protect_against_fork() {
  static const bool done = ibv_is_fork_initialized() != IBV_FORK_DISABLED || ibv_fork_init() == 0;
  if (!done) log::debug("ibv_fork_init failed: a fork would disturb registered memory");
}

inline ibv_port_attr attributes_of_port(ibv_context* context, std::uint32_t number) {
  ibv_port_attr port{};
  check_returned_error(ibv_query_port(context, static_cast<std::uint8_t>(number), &port), "ibv_query_port");
  return port;
}

}  // namespace framewire::rdma
