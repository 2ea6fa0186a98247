#pragma once

#include <filesystem>
#include <string>

#include "pipeline/frame/format.h"
#include "pipeline/step/options.h"

namespace framewire::kernel {

/// A user's file, with all that the config tells it.
struct KernelSource {
  std::filesystem::path file;
  std::string function;
  /// The declarations of `fw`, the file under its own name and lines, and a check of the kernel's signature.
  std::string text;
  std::vector<std::string> options;
};

/// std::string: the C++ declarations of a map of numbers and lists of them.
ValueKind parameters_kind();

KernelSource read_kernel_source(const Options& keys, const FrameFormat& input, const FrameFormat& output);

}  // namespace framewire::kernel
