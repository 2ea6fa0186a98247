#pragma once

#include <memory>

#include "pipeline/transport/link/link.h"

namespace framewire {

/// `link`, made able to serve any ring: where it cannot reach GPU memory itself, frames pass through a
/// pinned ring of the same size, slot for slot.
std::unique_ptr<Link> with_staging(std::unique_ptr<Link> link, const LinkOptions& options);

}  // namespace framewire
