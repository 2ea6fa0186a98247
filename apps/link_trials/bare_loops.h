#pragma once

#include "apps/link_trials/run_end.h"

namespace framewire::trials {

class Channel;

/// Any loop that needs no peer.
Samples run_local_loop(const BareLoop& loop);

inline bool needs_peer(const BareLoop& loop) {
  return loop.kind == BareLoop::Kind::sockets || loop.kind == BareLoop::Kind::rdma_write;
}

/// The two halves of a loop over the first of `links`, which keep in step through `channel`. One of the two
/// returns the samples, and the other none.
Samples send_network_loop(const BareLoop& loop, const Channels& links, const Channel& channel);
Samples receive_network_loop(const BareLoop& loop, const Channels& links, const Channel& channel);

}  // namespace framewire::trials
