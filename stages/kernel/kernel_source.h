#pragma once

#include <filesystem>
#include <string>

#include "framewire/format.h"
#include "framewire/keys.h"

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
KeyKind parameters_kind();

KernelSource read_kernel_source(const Options& keys, const FrameFormat& input, const FrameFormat& output);

}  // namespace framewire::kernel
