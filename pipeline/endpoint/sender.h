#pragma once

#include <memory>

#include "pipeline/link/link.h"
#include "pipeline/protocol/dealer.h"
#include "pipeline/step/step.h"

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
};

/// A sink that deals the frames of `ring` to its receivers, and holds each until it is acknowledged.
/// Blocks until a receiver has accepted the stream; returns null if the run is stopped or fails first.
std::unique_ptr<Sink> connect_sender(std::string name, const SenderOptions& options, const StreamInfo& stream,
                                     const Ring& ring, const StepContext& context);

}  // namespace framewire
