#pragma once

#include "stages/formats/array_io.h"

namespace framewire {

/// From IEEE half floats to f32.
void widen_halves(std::span<const std::byte> stored, std::span<std::byte> wide);

/// As f32, an array of u16 that are half floats.
std::unique_ptr<ArrayReader> read_halves(std::unique_ptr<ArrayReader> stored);

}  // namespace framewire
