// The build puts this ahead of each .cu file. The driver compiles PTX a file at a time, when one of its
// kernels is first needed, so an empty kernel in each lets compile_kernels() ask for them all.
#pragma once

namespace framewire {

/// Returns true. For static initialisers.
bool note_kernel_file(const void* kernel);

/// What this build's kernels were compiled for, such as "90-real 75-virtual".
const char* built_architectures();

#ifdef __CUDACC__
static __global__ void kernel_of_this_file() {}
[[maybe_unused]] static const bool kKernelFileIsNoted =
    note_kernel_file(reinterpret_cast<const void*>(kernel_of_this_file));
#endif

}  // namespace framewire
