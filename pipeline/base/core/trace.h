#pragma once

#include <cstdint>
#include <string_view>

namespace framewire {

/// An NVTX range named "`what` frame `id`", from construction to destruction, which may be on another
/// thread. It costs one branch unless a profiler is attached.
class TraceRange {
 public:
  TraceRange() = default;
  TraceRange(std::string_view what, std::uint64_t frame_id);
  TraceRange(TraceRange&& other) noexcept;
  TraceRange& operator=(TraceRange&& other) noexcept;
  ~TraceRange();

 private:
  std::uint64_t handle_ = 0;
};

}  // namespace framewire
