#pragma once

#include "pipeline/transport/link/connecting.h"

namespace framewire {

std::unique_ptr<Listener> listen_shm(const LinkOptions& options);
std::unique_ptr<Link> dial_shm(const LinkOptions& options, const ConnectTimer& timer);

}  // namespace framewire
