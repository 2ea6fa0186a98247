#include "pipeline/base/core/trace.h"

#include <fmt/core.h>

#include <cstdlib>
#include <utility>

#if FRAMEWIRE_WITH_CUDA
#include <nvtx3/nvToolsExt.h>
#endif

namespace framewire {

TraceRange::TraceRange([[maybe_unused]] std::string_view what, [[maybe_unused]] std::uint64_t frame_id) {
#if FRAMEWIRE_WITH_CUDA
  // Profilers attach through this variable; without one, formatting the name would be wasted.
  static const bool profiled = std::getenv("NVTX_INJECTION64_PATH") != nullptr;
  if (profiled) handle_ = nvtxRangeStartA(fmt::format("{} frame {}", what, frame_id).c_str());
#endif
}

TraceRange::TraceRange(TraceRange&& other) noexcept : handle_(std::exchange(other.handle_, 0)) {}

TraceRange& TraceRange::operator=(TraceRange&& other) noexcept {
  TraceRange taken(std::move(other));
  std::swap(handle_, taken.handle_);
  return *this;
}

TraceRange::~TraceRange() {
#if FRAMEWIRE_WITH_CUDA
  if (handle_ != 0) nvtxRangeEnd(handle_);
#endif
}

}  // namespace framewire
