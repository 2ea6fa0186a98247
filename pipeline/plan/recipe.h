#pragma once

#include "pipeline/plan/pipeline_config.h"

namespace framewire {

/// `stream` as it reaches `step` of a plan's `config`: with that step's format and attributes, and the recipe
/// of the transforms before it.
StreamInfo as_seen_by(StreamInfo stream, const PipelineConfig& config, const StepConfig& step);

}  // namespace framewire
