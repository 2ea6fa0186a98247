#include "stages/kernel/nvrtc.h"

#if FRAMEWIRE_WITH_CUDA
#include <cuda_runtime_api.h>
#include <fmt/core.h>
#include <nvrtc.h>

#include <algorithm>
#include <memory>

#include "pipeline/base/core/shared_library.h"
#include "pipeline/base/core/text.h"

namespace framewire::kernel {
namespace {

const SharedLibrary& nvrtc_library() {
  static const SharedLibrary library(fmt::format("libnvrtc.so.{}", CUDART_VERSION / 1000), kCudaLibraries);
  return library;
}

#define FRAMEWIRE_NVRTC(function) nvrtc_library().find<decltype(&(function))>(#function)

void check_nvrtc(nvrtcResult status) {
  if (status != NVRTC_SUCCESS)
    throw RunError(fmt::format("NVRTC failed: {}", FRAMEWIRE_NVRTC(nvrtcGetErrorString)(status)));
}

/// The GPU's own, or else the newest before it, whose PTX the driver can compile for it.
int architecture_for(std::optional<int> gpu) {
  int count = 0;
  check_nvrtc(FRAMEWIRE_NVRTC(nvrtcGetNumSupportedArchs)(&count));
  std::vector<int> all(count);
  check_nvrtc(FRAMEWIRE_NVRTC(nvrtcGetSupportedArchs)(all.data()));
  std::erase_if(all, [&](int known) { return gpu && known > *gpu; });
  if (all.empty())
    throw InputError(fmt::format("this GPU is too old for {}; use a later one", nvrtc_library().name()));
  return std::ranges::max(all);
}

std::string fetch(nvrtcProgram program, nvrtcResult (*size_of)(nvrtcProgram, std::size_t*),
                  nvrtcResult (*get)(nvrtcProgram, char*)) {
  std::size_t size = 0;
  check_nvrtc(size_of(program, &size));
  std::string bytes(size, '\0');
  if (size > 0) check_nvrtc(get(program, bytes.data()));
  return bytes;
}

/// Its diagnostics, without the lines that quote the code, and as FILE:LINE:, which editors follow.
std::vector<std::string> messages_of(nvrtcProgram program) {
  const std::string log =
      fetch(program, FRAMEWIRE_NVRTC(nvrtcGetProgramLogSize), FRAMEWIRE_NVRTC(nvrtcGetProgramLog));
  std::vector<std::string> messages;
  for (std::string line : split(log.substr(0, log.find('\0')), '\n')) {
    if (line.empty() || line.starts_with(' ') || line.starts_with("Remark:") ||
        line.find(" detected in the compilation of ") != std::string::npos)
      continue;
    const std::size_t close = line.find("): ");
    const std::size_t open = line.rfind('(', close);
    if (close != std::string::npos && open != std::string::npos &&
        parse_integer(line.substr(open + 1, close - open - 1))) {
      line.erase(close, 1);
      line[open] = ':';
    }
    messages.push_back(std::move(line));
  }
  return messages;
}

}  // namespace

std::optional<std::string> why_no_compiler() {
  if (nvrtc_library().loaded()) return std::nullopt;
  return fmt::format("{} cannot be loaded; install CUDA's NVRTC, or add its folder to LD_LIBRARY_PATH",
                     nvrtc_library().name());
}

CompiledKernel compile(const KernelSource& source, std::optional<int> architecture) {
  nvrtcProgram program = nullptr;
  check_nvrtc(
      FRAMEWIRE_NVRTC(nvrtcCreateProgram)(&program, source.text.c_str(), "kernel", 0, nullptr, nullptr));
  const std::shared_ptr<nvrtcProgram> owner(&program, FRAMEWIRE_NVRTC(nvrtcDestroyProgram));
  check_nvrtc(FRAMEWIRE_NVRTC(nvrtcAddNameExpression)(program, source.function.c_str()));

  const int target = architecture_for(architecture);
  const bool as_ptx = target != architecture.value_or(target);
  std::vector<std::string> options{
      "--std=c++20", fmt::format("--gpu-architecture={}_{}", as_ptx ? "compute" : "sm", target),
      "--include-path=" + std::filesystem::absolute(source.file).parent_path().string(),
      "--include-path=/usr/local/cuda/include",
      // "Declared but never referenced", as most of `fw` is.
      "--diag-suppress=177"};
  options.insert(options.end(), source.options.begin(), source.options.end());
  std::vector<const char*> words;
  words.reserve(options.size());
  for (const std::string& option : options) words.push_back(option.c_str());
  const nvrtcResult status =
      FRAMEWIRE_NVRTC(nvrtcCompileProgram)(program, static_cast<int>(words.size()), words.data());
  std::vector<std::string> messages = messages_of(program);
  if (status != NVRTC_SUCCESS) {
    constexpr std::size_t kMostMessages = 5;
    messages.resize(std::min(messages.size(), kMostMessages));
    throw KeyError(status == NVRTC_ERROR_INVALID_OPTION && !source.options.empty() ? "options" : "path",
                   "does not compile: " + join(messages, "; "));
  }
  const char* symbol = nullptr;
  check_nvrtc(FRAMEWIRE_NVRTC(nvrtcGetLoweredName)(program, source.function.c_str(), &symbol));
  if (as_ptx)
    return {fetch(program, FRAMEWIRE_NVRTC(nvrtcGetPTXSize), FRAMEWIRE_NVRTC(nvrtcGetPTX)), symbol,
            std::move(messages)};
  return {fetch(program, FRAMEWIRE_NVRTC(nvrtcGetCUBINSize), FRAMEWIRE_NVRTC(nvrtcGetCUBIN)), symbol,
          std::move(messages)};
}

}  // namespace framewire::kernel
#endif
