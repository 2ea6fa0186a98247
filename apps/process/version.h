#pragma once

#include <string>

namespace framewire {

/// Such as "0.1.0".
std::string version();
/// Such as "CUDA 13.0", or "CPU only".
std::string build_flavour();

}  // namespace framewire
