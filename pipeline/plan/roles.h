#pragma once

#include "pipeline/step/step_type.h"

namespace framewire {

inline const TransformType& transform_of(const StepConfig& step) {
  return static_cast<const TransformType&>(*step.type);
}
inline const SinkType& sink_of(const StepConfig& step) { return static_cast<const SinkType&>(*step.type); }

inline bool is_cuda_transform(const StepConfig& step) {
  return step.type->role() == Role::transform && transform_of(step).has_cuda_path();
}

inline bool runs_only_on_gpu(const StepConfig& step) {
  return step.type->role() == Role::transform && !transform_of(step).has_cpu_path();
}

}  // namespace framewire
