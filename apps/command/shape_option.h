#pragma once

#include <string>

#include "framewire/format.h"

namespace framewire {

/// The rows and columns of --shape. Throws an InputError unless they are `least` or more, and u16 frames of
/// them are within the limits.
Shape shape_of_option(const std::string& text, const Shape& least);

}  // namespace framewire
