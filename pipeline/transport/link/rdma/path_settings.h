// What a connection asks of its path, which rdma_cm takes in different ways at the two ends.
#pragma once

#include "pipeline/transport/link/link.h"
#include "pipeline/transport/link/rdma/handles.h"

namespace framewire::rdma {

/// The retries after a lost packet. Soft-RoCE takes 7 as "for ever", and would never give up on a dead peer.
inline constexpr std::uint8_t kRetries = 6;

/// The n of the ACK timeout, 4.096 us x 2^n. The NIC gives up, and so names the cause, before `timeout` does.
std::uint8_t ack_timeout_for(Duration timeout);

/// For the end that dials, before it resolves its route.
void set_path_options(rdma_cm_id* id, const LinkOptions& options);

/// rdma_accept(), with this end's settings. Returns an error number, or 0.
int accept_with_path_options(rdma_cm_id* id, rdma_conn_param parameters, const LinkOptions& options);

}  // namespace framewire::rdma
