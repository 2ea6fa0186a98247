#pragma once

#include <memory>
#include <vector>

#include "pipeline/base/core/unique_fd.h"
#include "pipeline/transport/link/link.h"

namespace framewire {

/// A link over greeted connections: one for messages, and the others for chunks of frames.
std::unique_ptr<Link> make_tcp_link(const LinkOptions& options, UniqueFd control, std::vector<UniqueFd> data);

}  // namespace framewire
