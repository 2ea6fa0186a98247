// How the sender's ring comes to be mapped in the receiver.
#pragma once

#include "pipeline/transport/link/link.h"
#include "pipeline/transport/link/shm/local_socket.h"

namespace framewire {

/// Throws NoDirectPath if the ring is on a GPU whose memory the receiver cannot copy faithfully.
void offer_ring(const LocalSocket& socket, const Ring& ring, const LinkSetup& setup);

/// The sender's ring, ready to be copied from into `own_ring`.
Ring take_offered_ring(const LocalSocket& socket, const Ring& own_ring, const LinkSetup& setup);

}  // namespace framewire
