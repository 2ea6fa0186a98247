#pragma once

#include "framewire/source.h"

namespace framewire::dectris {

/// `stream` has what the config says of it.
std::unique_ptr<Source> make_dectris_source(const StepConfig& config, StreamInfo stream,
                                            const StepContext& context);

}  // namespace framewire::dectris
