#pragma once

#include <memory>

#include "pipeline/link/link.h"
#include "pipeline/step/step.h"

namespace framewire {

/// A sink that sends the frames of `ring` to a receiver, and holds each until it is acknowledged.
/// Blocks until the receiver has accepted the stream; returns null if the run is stopped first.
std::unique_ptr<Sink> connect_sender(std::string name, LinkOptions options, std::uint32_t window,
                                     const StreamInfo& stream, const Ring& ring, const StepContext& context);

}  // namespace framewire
