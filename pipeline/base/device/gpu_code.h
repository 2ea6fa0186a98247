// This build's kernels, and whether a GPU can run them.
#pragma once

#include <functional>
#include <string_view>

namespace framewire {

class Gpu;

/// Whether a build for `architectures`, CMake's list with spaces between, has machine code for such a GPU.
bool has_machine_code(std::string_view architectures, int compute_capability);

/// Runs a kernel on random words. Throws a RunError if it cannot run, or if its result is wrong.
void run_test_kernel(Gpu& gpu);

/// Has the driver compile the PTX of every file of kernels, which it would otherwise do at each one's first
/// launch. It asks `stopping` between files. Throws a RunError if the GPU cannot run them.
void compile_kernels(Gpu& gpu, const std::function<bool()>& stopping);

inline constexpr const char* kBuildForThisGpu =
    "install a package, or build with -DCMAKE_CUDA_ARCHITECTURES=native and a CUDA toolkit that knows this "
    "GPU";

}  // namespace framewire
