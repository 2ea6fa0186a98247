// For transforms whose own code knows nothing of invalid pixels. NaN needs none of this: it spreads by
// itself.
#pragma once

#include "framewire/transform.h"

namespace framewire::imaging {

/// `binding`, with the room that shield_input() needs for the input of `step`.
Binding with_room_to_shield(Binding binding, const StepConfig& step);
/// Gives `transform`, which has that `binding`, frames whose invalid pixels are `stand_in`.
std::unique_ptr<Transform> shield_input(std::unique_ptr<Transform> transform, const Binding& binding,
                                        const StepConfig& step, double stand_in, Device& device);

/// Marks each pixel of its output, of type `output`, whose place in the input had an invalid value.
std::unique_ptr<Transform> mark_output(std::unique_ptr<Transform> transform, const StepConfig& step,
                                       DType output, Device& device);

}  // namespace framewire::imaging
