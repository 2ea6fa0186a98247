#pragma once

#include <cstddef>
#include <cstdint>

namespace framewire {

/// Queues a copy from the GPU to pinned memory that is spread evenly over `nanoseconds`, or takes longer if
/// it must. Both are slots of rings. A copy engine would fill PCIe's way to the host, which the requests for
/// incoming frames take too, and those frames would all but stop meanwhile.
void queue_paced_copy(void* stream, std::byte* to, const std::byte* from, std::size_t bytes,
                      std::uint64_t nanoseconds);

}  // namespace framewire
