#include "pipeline/base/device/gpu_code.h"

#include <algorithm>

#include "pipeline/base/core/text.h"

namespace framewire {
namespace {

/// Orin, and Thor by both of its numbers.
bool is_tegra(std::int64_t capability) { return capability == 87 || capability == 101 || capability == 110; }

/// Machine code also runs on later GPUs of the same major version, but CUDA promises that for no Tegra.
bool code_runs_on(const std::string& architecture, int gpu) {
  if (architecture.ends_with("-virtual")) return false;
  const std::string name = architecture.substr(0, architecture.find('-'));
  const auto built = parse_integer(name.substr(0, name.find_first_not_of("0123456789")));
  // Such as "native" or "all".
  if (!built) return true;
  if (name.ends_with('a') || is_tegra(*built) || is_tegra(gpu)) return *built == gpu;
  return *built / 10 == gpu / 10 && *built <= gpu;
}

}  // namespace

bool has_machine_code(std::string_view architectures, int compute_capability) {
  return std::ranges::any_of(split(architectures, ' '),
                             [&](const std::string& one) { return code_runs_on(one, compute_capability); });
}

}  // namespace framewire
