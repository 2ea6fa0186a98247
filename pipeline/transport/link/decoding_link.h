#pragma once

#include <functional>
#include <memory>
#include <span>

#include "pipeline/transport/link/link.h"

namespace framewire {

/// How a sender of compressed frames serves a receiver that takes none.
struct Decoding {
  std::size_t array_bytes = 0;
  /// Asked by attach().
  std::function<bool()> wanted;
  /// The length of the frame in a slot of the sender's ring.
  std::function<std::size_t(std::uint32_t slot)> chunk_bytes;
  /// Both are in host memory.
  std::function<void(std::uint64_t id, std::span<const std::byte> chunk, std::span<std::byte> array)> decode;
};

/// `link`, which if decoding is wanted sends arrays, from a ring of its own in host memory.
std::unique_ptr<Link> with_decoding(std::unique_ptr<Link> link, Decoding decoding);

}  // namespace framewire
