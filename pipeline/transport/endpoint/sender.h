#pragma once

#include <functional>
#include <memory>

#include "pipeline/base/frame/frame_sink.h"
#include "pipeline/transport/endpoint/endpoint_context.h"
#include "pipeline/transport/link/link.h"
#include "pipeline/transport/protocol/distributor.h"

namespace framewire {

struct SenderOptions {
  /// For all the addresses.
  LinkOptions link;
  std::vector<Address> addresses;
  std::uint32_t window = kMaxSlots;
  protocol::OnFull on_full = protocol::OnFull::block;
  /// By default they are offered on every link but shm://.
  std::optional<bool> checksums{};
  std::optional<protocol::Band> band{};
  /// How many frames the node can have under way.
  std::uint32_t frames_under_way = kMaxSlots;
  /// For a receiver that takes no compressed frames. Without it, such a receiver is refused.
  std::function<void(std::span<const std::byte> chunk, std::span<std::byte> array)> decode{};
};

/// A sink that deals the frames of `ring` to its receivers, and holds each until it is acknowledged. It is
/// ready once a receiver has accepted the stream.
std::unique_ptr<FrameSink> make_sender(std::string name, const SenderOptions& options,
                                       const StreamInfo& stream, const Ring& ring,
                                       const EndpointContext& context);

}  // namespace framewire
