#pragma once

#include <memory>

#include "framewire/source.h"

namespace framewire::camera {

/// The camera gives `stream` its format.
std::unique_ptr<Source> make_camera_source(const StepConfig& config, StreamInfo stream,
                                           const StepContext& context);

}  // namespace framewire::camera
