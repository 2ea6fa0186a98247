#pragma once

#include <memory>

#include "pipeline/link/link.h"
#include "pipeline/protocol/collector.h"
#include "pipeline/step/step.h"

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
std::unique_ptr<Source> make_receiver(std::string name, const ReceiverOptions& options,
                                      const StepContext& context);

}  // namespace framewire
