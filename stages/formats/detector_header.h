#pragma once

#include <string_view>

#include "framewire/invalid_pixels.h"

namespace framewire {

/// The values with which a Pilatus or an Eiger marks gaps and bad pixels, if an image's header is one of
/// theirs. Otherwise empty.
InvalidRule rule_of_detector(std::string_view header, DType dtype);

}  // namespace framewire
