#pragma once

#include <memory>

#include "pipeline/link/link.h"
#include "pipeline/step/step.h"

namespace framewire {

/// A source that takes one stream from a sender. Peers that give no proper hello are logged and passed over.
std::unique_ptr<Source> make_receiver(std::string name, LinkOptions options, const StepContext& context);

}  // namespace framewire
