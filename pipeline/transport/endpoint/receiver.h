#pragma once

#include <memory>

#include "pipeline/base/frame/frame_source.h"
#include "pipeline/transport/endpoint/endpoint_context.h"
#include "pipeline/transport/link/link.h"
#include "pipeline/transport/protocol/collector.h"

namespace framewire {

struct ReceiverOptions {
  LinkOptions link;
  /// Set if each frame comes from several senders.
  std::optional<protocol::BandOptions> bands{};
  /// What the rows of a missing band become.
  double fill = 0;
  /// Requires them, or declines them. By default they are verified if the sender has them.
  std::optional<bool> checksums{};
};

/// A source that takes one stream, through any number of connections.
std::unique_ptr<FrameSource> make_receiver(std::string name, const ReceiverOptions& options,
                                           const EndpointContext& context);

}  // namespace framewire
