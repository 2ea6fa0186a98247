#pragma once

#include "pipeline/transport/link/link.h"
#include "pipeline/transport/link/shm/local_socket.h"

namespace framewire {

inline constexpr const char* kLocalPeer = "a process on this host";

struct ShmConnection {
  /// Carries set-up, and closes when the peer dies.
  LocalSocket socket;
  /// Holds a SharedBlock.
  Buffer block;
  UniqueFd wake_us;
  UniqueFd wake_peer;
};

/// A link whose receiver pulls frames from the sender's ring, so that no peer can write to its own.
std::unique_ptr<Link> make_shm_link(const LinkOptions& options, ShmConnection connection);

}  // namespace framewire
