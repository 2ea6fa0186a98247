// Where cfar looks, and with what window, from its keys and from what is known of the stream.
#pragma once

#include "pipeline/step/step_type.h"
#include "stages/radar/detector.h"

namespace framewire::radar {

bool sums_planes(const Options& options);

/// With no factors yet. Throws an InputError for frames that it cannot search.
Detector detector_for(const StepConfig& config, const FrameFormat& input);

}  // namespace framewire::radar
