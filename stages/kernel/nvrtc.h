#pragma once

#include <optional>

#include "stages/kernel/kernel_source.h"

namespace framewire::kernel {

struct CompiledKernel {
  /// Machine code, or PTX for a GPU that NVRTC does not know.
  std::string code;
  std::string symbol;
  std::vector<std::string> warnings;
};

/// Why this host cannot compile kernels and what would help, if it cannot.
std::optional<std::string> why_no_compiler();

/// For a compute capability such as 90, or else the newest. Throws a KeyError with the compiler's messages.
CompiledKernel compile(const KernelSource& source, std::optional<int> architecture);

}  // namespace framewire::kernel
