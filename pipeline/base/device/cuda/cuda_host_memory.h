#pragma once

#include "framewire/device.h"

namespace framewire {

/// Pins memory that is already there. Not every GPU's kernels find it at the host's address.
Buffer register_with_cuda(int device, Buffer host);

/// Zeroed, pinned memory that every GPU finds at the host's address. It is on no chosen NUMA node, has no
/// huge pages and cannot be shared.
Buffer allocate_from_cuda(int device, std::size_t bytes);

}  // namespace framewire
