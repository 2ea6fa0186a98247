// Runs work whose every packet of output can be made alone, from one definition for the CPU and CUDA.
//
// A `Work` has a count of `packets`, `load(input, index)` and `store(loaded, input, output, index)`. A GPU's
// thread loads `Work::kAtOnce` packets before it stores any, to have enough bytes under way to fill the
// memory's latency.
#pragma once

#include "pipeline/base/core/parallel.h"
#include "stages/compute/packet.h"

namespace framewire {

/// Defined in packet_map.cuh, for a .cu file to instantiate.
template <class Work>
void map_on_gpu(const Work& work, const Launch& launch);

template <class Work>
void map_on_cpu(const Work& work, const Launch& launch) {
  constexpr std::size_t kPacketsPerTask = 1 << 14;
  const std::byte* input = launch.input.at<std::byte>(launch.frame.place);
  auto* output = launch.output.at<std::byte>(launch.frame.place);
  parallel_for(packets_for(work.packets, kPacketsPerTask), [&](std::size_t task) {
    // A copy, which no store can alias.
    const Work own = work;
    const std::size_t end = std::min<std::size_t>(own.packets, (task + 1) * kPacketsPerTask);
    for (auto index = static_cast<std::uint32_t>(task * kPacketsPerTask); index < end; ++index)
      own.store(own.load(input, index), input, output, index);
  });
}

template <class Work>
void map_packets(const Work& work, const Launch& launch) {
  if constexpr (FRAMEWIRE_WITH_CUDA != 0) {
    if (launch.stream != nullptr) return map_on_gpu(work, launch);
  }
  map_on_cpu(work, launch);
}

}  // namespace framewire
