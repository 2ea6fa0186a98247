#include "apps/process/version.h"

#include <fmt/core.h>

#if FRAMEWIRE_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

namespace framewire {

std::string version() { return FRAMEWIRE_VERSION; }

std::string build_flavour() {
#if FRAMEWIRE_WITH_CUDA
  return fmt::format("CUDA {}.{}", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
#else
  return "CPU only";
#endif
}

}  // namespace framewire
