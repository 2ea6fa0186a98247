// Metres and metres a second along a frame's axes, from a stream's radar facts.
#pragma once

#include "framewire/attributes.h"

namespace framewire::radar {

// Each is nothing if a fact that it needs is missing.

/// Of an FFT of `length` samples of a beat signal.
std::optional<Axis> beat_axis(const TextMap& attributes, double length);
/// For columns that are an echo's samples, so that a later one is further away.
std::optional<Axis> delay_axis(const TextMap& attributes);
std::optional<Axis> speed_axis(const TextMap& attributes, std::size_t pulses, bool shifted, bool is_fmcw);

/// Whether the frames were read with their ranges or frequencies down the rows, and their pulses across.
bool is_transposed(const TextMap& attributes);

}  // namespace framewire::radar
