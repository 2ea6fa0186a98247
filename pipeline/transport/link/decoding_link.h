#pragma once

#include <functional>
#include <memory>
#include <span>

#include "pipeline/transport/link/link.h"

namespace framewire {

/// For a sender of compressed frames. If the receiver `wants_arrays`, which attach() asks, `decode` turns the
/// frame in a slot of the sender's ring into its array, of `array_bytes`, and `link` sends that from a ring
/// of its own.
std::unique_ptr<Link> with_decoding(
    std::unique_ptr<Link> link, std::size_t array_bytes, std::function<bool()> wants_arrays,
    std::function<void(std::uint32_t slot, std::span<std::byte> array)> decode);

}  // namespace framewire
