#include "framewire/launch.h"

namespace framewire {
namespace {

__global__ void trap_on_slot(const Launch launch, std::uint32_t slot) {
  if (place_of(launch).slot == slot) __trap();
}

}  // namespace

void launch_kernel_that_traps(const Launch& launch, std::uint32_t slot) {
  trap_on_slot<<<1, 32, 0, static_cast<cudaStream_t>(launch.stream)>>>(launch, slot);
}

}  // namespace framewire
