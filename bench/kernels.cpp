// Every kernel on reference frames, beside its floor: its bytes at the rate of a large copy on the same
// device.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include "apps/support/imaging_job.h"
#include "config/load_config.h"
#include "pipeline/device/gpu.h"
#include "pipeline/engine/assembly.h"
#include "pipeline/plan/planner.h"
#include "stages/builtin_steps.h"

namespace framewire {
namespace {

/// Bytes read and written in a second, at best.
double copy_rate(Device& device) {
  constexpr std::size_t kBytes = kGiB;
  const Memory memory = device.gpu() != nullptr ? Memory::gpu : Memory::host;
  const Buffer from = device.allocate(kBytes, memory, false);
  const Buffer to = device.allocate(kBytes, memory, false);
  const auto stream = device.make_stream();
  const int copies = device.gpu() != nullptr ? 20 : 1;
  double best = 0;
  for (int round = 0; round < 3; ++round) {
    const TimePoint start = Clock::now();
    for (int i = 0; i < copies; ++i) stream->copy(to.data(), from.data(), kBytes);
    stream->synchronize();
    best = std::max(best, 2.0 * kBytes * copies / to_seconds(Clock::now() - start));
  }
  return best;
}

struct Chain {
  const char* name;
  const char* steps;
  Shape shape{4096, 4096};
};

/// Each input read once and each output written once.
double bytes_moved(const Plan& plan) {
  std::size_t bytes = 0;
  for (const Plan::Operation& operation : plan.operations) {
    bytes += plan.values[operation.input].format.bytes() + operation.binding.constant_bytes;
    if (operation.output) bytes += plan.values[*operation.output].format.bytes();
  }
  return static_cast<double>(bytes);
}

void kernel(benchmark::State& state, const Chain& chain, bool on_gpu) {
  if (on_gpu && count_gpus().count == 0) return state.SkipWithError(count_gpus().reason.c_str());
  const std::unique_ptr<Device> device = on_gpu ? open_gpu(0) : open_cpu();
  const TestPattern pattern{.format = {chain.shape, DType::u16}};
  const ImagingJob job(pattern);
  const Registry registry = builtin_steps();
  const PipelineConfig config =
      parse_config("pipeline:\n" + generate_step(pattern, on_gpu ? ", memory: gpu" : "") + chain.steps,
                   job.folder() / "bench.yaml", registry);
  Assembly assembly(make_plan(config, pattern.format, on_gpu), *device);
  const Plan& plan = assembly.plan;
  std::vector<std::byte> frame(pattern.format.bytes());
  for (std::uint32_t slot = 0; slot < plan.slots; ++slot) {
    pattern.draw(slot, frame.data());
    device->copy_now(assembly.rings[0].slot(slot), frame.data(), frame.size());
  }

  // One stream, so that no frame hides another's start or end. Slots and lanes rotate, to defeat the cache.
  const auto stream = device->make_stream();
  const std::uint32_t batch = on_gpu ? 200 : 7;
  const auto run_batch = [&] {
    for (std::uint32_t i = 0; i < batch; ++i)
      assembly.segments[0].enqueue(*stream, {{i % plan.slots, i % plan.lanes}, i});
    stream->synchronize();
  };
  run_batch();
  const TimePoint start = Clock::now();
  while (state.KeepRunningBatch(batch)) run_batch();
  const double seconds_each = to_seconds(Clock::now() - start) / static_cast<double>(state.iterations());

  const double floor_s = bytes_moved(plan) / copy_rate(*device);
  state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(bytes_moved(plan)));
  state.counters["frame_bytes"] = bytes_moved(plan);
  state.counters["floor_us"] = floor_s * 1e6;
  state.counters["over_floor"] = seconds_each / floor_s;
}

#define CORRECT "  - {type: correct, dark: dark.npy, flat: flat.npy}\n"
#define BIN "  - {type: bin}\n"
#define STATS "  - {type: stats}\n"

const bool registered = [] {
  for (const Chain& chain :
       {Chain{"correct", CORRECT}, Chain{"bin2", BIN}, Chain{"bin4", "  - {type: bin, factor: 4}\n"},
        Chain{"stats", STATS}, Chain{"correct_bin2_stats", CORRECT BIN STATS},
        Chain{"correct_bin2_stats_odd_size", CORRECT BIN STATS, {4095, 4097}}}) {
    for (const bool on_gpu : {true, false}) {
      benchmark::RegisterBenchmark(fmt::format("{}/{}", on_gpu ? "gpu" : "cpu", chain.name).c_str(), kernel,
                                   chain, on_gpu)
          ->Iterations(on_gpu ? 4000 : 49)
          ->UseRealTime()
          ->Unit(benchmark::kMicrosecond);
    }
  }
  return true;
}();

}  // namespace
}  // namespace framewire
