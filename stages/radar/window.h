#pragma once

#include <vector>

#include "pipeline/step/options.h"

namespace framewire::radar {

/// The key `window`.
Key window_key(const std::string& help);

/// That key's window, symmetric, for `length` values. Empty for `none`.
std::vector<float> window_of(const Options& options, std::size_t length);

}  // namespace framewire::radar
