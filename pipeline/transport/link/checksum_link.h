#pragma once

#include <memory>

#include "pipeline/transport/link/link.h"

namespace framewire {

/// `link`, with a checksum of each frame taken where it lies: in the sender's ring before it leaves, and
/// in the receiver's once it has landed. `link` must not be attached yet. `agreed` is asked at the first
/// credit or frame, and may say none.
std::unique_ptr<Link> with_checksums(std::unique_ptr<Link> link, LinkRole role,
                                     std::function<ChecksumKind()> agreed);

}  // namespace framewire
