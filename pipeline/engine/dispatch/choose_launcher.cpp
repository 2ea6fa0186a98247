#include <fmt/core.h>

#include <cstdlib>

#include "pipeline/base/device/gpu.h"
#include "pipeline/engine/dispatch/launcher.h"

namespace framewire {
namespace {

bool launches_are_serialised() {
  const char* blocking = std::getenv("CUDA_LAUNCH_BLOCKING");
  // Sanitizers and profilers attach through these, and wait for each kernel as it is launched.
  return (blocking != nullptr && std::string_view(blocking) != "0") ||
         std::getenv("CUDA_INJECTION64_PATH") != nullptr ||
         std::getenv("NV_SANITIZER_INJECTION_PORT_BASE") != nullptr ||
         std::getenv("NV_COMPUTE_PROFILER_PERFWORKS_DIR") != nullptr;
}

std::optional<std::string> objection_to_doorbell(const LauncherContext& context) {
  const Segment& segment = context.segment;
  // Another's launch may wait for the whole GPU, on the very thread that rings.
  if (context.shares_gpu) return "the host decides for each frame which steps it reaches";
  if (const auto* stage = segment.doorbell_obstacle()) {
    return stage->transform
               ? fmt::format("'{}' cannot be queued ahead of its frame", stage->label)
               : "a copy between host and GPU is among the steps, and cannot be skipped once queued";
  }
  if (!segment.device().gpu()->properties().stream_memory_operations)
    return "the GPU has no stream memory operations";
  if (launches_are_serialised())
    return "a debugger, a profiler or CUDA_LAUNCH_BLOCKING waits for every launch";
  return std::nullopt;
}

}  // namespace

std::unique_ptr<Launcher> make_gpu_launcher(Dispatch wanted, const LauncherContext& context,
                                            RunControl& control) {
  context.segment.warm_up();
  if (wanted == Dispatch::callback) return make_callback_launcher(context);
  if (wanted == Dispatch::poll) return make_polling_launcher(context);
  if (const auto objection = objection_to_doorbell(context)) {
    if (wanted == Dispatch::doorbell) {
      control.add_fallback(
          {"", "dispatch", "doorbell", "poll", *objection, "remove that, or write 'dispatch: auto'"});
    }
    return make_polling_launcher(context);
  }
  // A doorbell saves a few microseconds. They are lost in a large frame's kernel, whose frames its single
  // stream would keep from overlapping, and in waking a thread that sleeps between frames.
  const bool gains =
      context.segment.largest_input() <= kSmallFrameBytes && context.pollers.busy_poll() > Duration::zero();
  return wanted == Dispatch::doorbell || gains ? make_doorbell_launcher(context)
                                               : make_polling_launcher(context);
}

}  // namespace framewire
