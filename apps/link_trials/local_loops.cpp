#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "apps/link_trials/bare_loops.h"
#include "apps/link_trials/devices.h"
#include "apps/link_trials/sampler.h"
#include "apps/sample_jobs/imaging_job.h"
#include "config/loader/load_config.h"
#include "pipeline/engine/pipeline.h"
#include "pipeline/engine/plan/planner.h"
#include "stages/builtin_steps.h"

#if FRAMEWIRE_WITH_CUDA
#include "pipeline/base/device/cuda/cuda_error.h"
#endif

namespace framewire::trials {
namespace {

using Kind = BareLoop::Kind;

/// Pinned memory comes from cudaMallocHost, as anyone's own loop would take it, and not from our allocator.
Ring bare_ring(Device& device, std::size_t frame_bytes, Memory memory) {
  // As many slots as a stream has, so that a cache serves neither better.
  const std::uint32_t slots = usual_slots(frame_bytes);
#if FRAMEWIRE_WITH_CUDA
  if (memory == Memory::pinned) {
    const std::size_t bytes = Ring::stride_for(frame_bytes) * slots;
    void* data = nullptr;
    device.gpu()->select();
    check_cuda(cudaMallocHost(&data, bytes), "cudaMallocHost");
    return {Buffer(static_cast<std::byte*>(data), bytes, memory, Ownership(data, cudaFreeHost)), frame_bytes,
            slots};
  }
#endif
  return device.allocate_ring(frame_bytes, slots, memory);
}

Ring ring_of_noise(Device& device, std::size_t frame_bytes, Memory memory) {
  Ring ring = bare_ring(device, frame_bytes, memory);
  std::vector<std::byte> noise(round_up(frame_bytes, sizeof(std::uint64_t)));
  TestPattern{.format = {{noise.size() / sizeof(std::uint64_t)}, DType::u64}}.draw(0, noise.data());
  for (std::uint32_t slot = 0; slot < ring.slots(); ++slot)
    device.copy_now(ring.slot(slot), noise.data(), frame_bytes);
  return ring;
}

/// Calls `lap`, which queues work for `frames` frames, in batches long enough that `wait` costs next to
/// nothing.
template <class Lap, class Wait>
Samples time_laps(const BareLoop& loop, std::uint32_t frames, Lap lap, Wait wait) {
  const Duration shortest_batch = from_seconds(loop.seconds / 40);
  Sampler sampler(loop.seconds);
  std::uint32_t laps = 1;
  for (TimePoint last = Clock::now(); !sampler.has_enough(last);) {
    for (std::uint32_t i = 0; i < laps; ++i) lap();
    wait();
    const TimePoint now = Clock::now();
    sampler.add(now, static_cast<double>(laps) * frames);
    if (now - std::exchange(last, now) < shortest_batch) laps *= 2;
  }
  return sampler.samples();
}

/// As fast as the bytes can go: small frames share a copy, and two streams hide the gaps between copies.
Samples copy_loop(const BareLoop& loop, Device& device, Memory from_memory, Memory to_memory) {
  const Ring from = ring_of_noise(device, loop.frame_bytes, from_memory);
  const Ring to = bare_ring(device, loop.frame_bytes, to_memory);
  const std::array streams{device.make_stream(), device.make_stream()};
  const std::size_t ring_bytes = from.offset_of(from.slots());
  const std::size_t piece = std::max(from.stride(), 4 * kMiB);
  std::size_t copies = 0;
  const auto lap = [&] {
    for (std::size_t at = 0; at < ring_bytes; at += piece) {
      streams.at(copies++ % streams.size())
          ->copy(to.slot(0) + at, from.slot(0) + at, std::min(piece, ring_bytes - at));
    }
  };
  return time_laps(loop, from.slots(), lap, [&] {
    for (const auto& stream : streams) stream->synchronize();
  });
}

/// A step's own kernel and buffers, with nothing to run them.
class BareKernel {
 public:
  BareKernel(const char* step, std::size_t frame_bytes)
      : pattern_{.format = {shape_of_bytes(frame_bytes), DType::u16}},
        config_(parse_config(
            fmt::format("lanes: {}\npipeline:\n", usual_slots(frame_bytes)) +
                generate_step(pattern_, fmt::format(", memory: gpu, slots: {}", usual_slots(frame_bytes))) +
                "  - type: " + step,
            "loop", registry_)),
        pipeline_(make_plan(config_, {pattern_.format}, true), shared_gpu()) {
    segment().warm_up();
  }

  Segment& segment() { return pipeline_.segments.front(); }
  const Ring& ring() const { return pipeline_.rings.front(); }

 private:
  Registry registry_ = builtin_steps();
  TestPattern pattern_;
  PipelineConfig config_;
  Pipeline pipeline_;
};

Samples copy_and_launch_loop(const BareLoop& loop) {
  BareKernel kernel("stats", loop.frame_bytes);
  const Ring from = ring_of_noise(shared_gpu(), loop.frame_bytes, Memory::pinned);
  const auto stream = shared_gpu().make_stream();
  const auto lap = [&] {
    for (std::uint32_t slot = 0; slot < from.slots(); ++slot) {
      stream->copy(kernel.ring().slot(slot), from.slot(slot), loop.frame_bytes);
      kernel.segment().enqueue(*stream, {{slot, slot}, 0});
    }
  };
  return time_laps(loop, from.slots(), lap, [&] { stream->synchronize(); });
}

/// At 1 kHz. The kernel knows its frame beforehand, so unlike ours it reads no descriptor.
Samples doorbell_loop(const BareLoop& loop) {
  BareKernel kernel("correct", loop.frame_bytes);
  const Ring words = bare_ring(shared_gpu(), sizeof(std::uint32_t), Memory::pinned);
  auto& bell = *new (words.slot(0)) std::atomic<std::uint32_t>(0);
  auto& done = *new (words.slot(1)) std::atomic<std::uint32_t>(0);
  const auto stream = shared_gpu().make_gpu_stream();
  Sampler sampler(loop.seconds);
  TimePoint due = Clock::now();
  for (std::uint32_t launch = 1; !sampler.has_enough(due); ++launch) {
    const std::uint32_t slot = launch % kernel.ring().slots();
    try {
      stream->wait_for_word(&bell, launch);
      kernel.segment().enqueue(*stream, {{slot, slot}, 0});
      stream->write_word(&done, launch);
    } catch (const RunError&) {
      bell = launch;
      throw;
    }
    due = std::max(due, Clock::now() - std::chrono::microseconds(500)) + std::chrono::milliseconds(1);
    while (Clock::now() < due) {
    }
    const TimePoint rung = Clock::now();
    bell = launch;
    while (done != launch) {
      if (Clock::now() - rung > std::chrono::seconds(5)) throw RunError("the GPU did not answer a doorbell");
    }
    const TimePoint now = Clock::now();
    sampler.add(now, 1, now - rung);
  }
  return sampler.samples();
}

}  // namespace

Samples run_local_loop(const BareLoop& loop) {
  if (loop.kind == Kind::host_copy) return copy_loop(loop, *open_cpu(), Memory::host, Memory::host);
  if (loop.kind == Kind::copy_and_launch) return copy_and_launch_loop(loop);
  if (loop.kind == Kind::doorbell) return doorbell_loop(loop);
  return copy_loop(loop, shared_gpu(), loop.kind == Kind::to_gpu ? Memory::pinned : Memory::gpu,
                   loop.kind == Kind::from_gpu ? Memory::pinned : Memory::gpu);
}

}  // namespace framewire::trials
