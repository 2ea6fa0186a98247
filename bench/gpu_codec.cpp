// The GPU's codec on one frame: FRAMEWIRE_FRAME names a raw file, and FRAMEWIRE_ELEMENT_BYTES its type's
// size. bench/gpu_codec.py sets both.
#include "stages/codecs/gpu_codec.h"

#include <benchmark/benchmark.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "pipeline/base/core/clock.h"
#include "pipeline/base/device/gpu.h"
#include "stages/codecs/bitshuffle.h"

#if FRAMEWIRE_WITH_CUDA
namespace framewire {
namespace {

/// Together they do not fit the GPU's cache.
constexpr std::uint32_t kCodecSlots = 8;

void gpu_codec(benchmark::State& state) {
  const char* path = std::getenv("FRAMEWIRE_FRAME");
  const char* element = std::getenv("FRAMEWIRE_ELEMENT_BYTES");
  if (path == nullptr || element == nullptr) return state.SkipWithError("run bench/gpu_codec.py");
  if (count_gpus().count == 0) return state.SkipWithError(count_gpus().reason.c_str());
  std::vector<std::byte> frame(std::filesystem::file_size(path));
  std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(frame.data()), std::ssize(frame));
  const auto element_bytes = static_cast<std::uint32_t>(std::stoul(element));
  std::vector<std::byte> theirs(FrameFormat{{frame.size()}, DType::u8, Codec::bslz4}.bytes());
  const auto their_bytes =
      static_cast<std::uint32_t>(Bslz4Encoder(element_bytes).encode(frame, theirs.data()));

  const auto gpu = open_gpu(0);
  const auto stream = gpu->make_stream();
  const Ring arrays = gpu->allocate_ring(frame.size(), kCodecSlots, Memory::gpu);
  const Ring chunks = gpu->allocate_ring(theirs.size(), kCodecSlots, Memory::gpu);
  const Buffer scratch = gpu->allocate(GpuChunk::decoder_scratch_bytes(frame.size()), Memory::gpu, false);
  const Buffer words = gpu->allocate(2 * sizeof(std::uint32_t), Memory::pinned, false);
  std::uint32_t& our_bytes = words.as<std::uint32_t>()[0];
  std::uint32_t& damaged = words.as<std::uint32_t>()[1];
  const auto fill = [&](const Ring& ring, const std::vector<std::byte>& bytes) {
    for (std::uint32_t slot = 0; slot < kCodecSlots; ++slot)
      gpu->copy_now(ring.slot(slot), bytes.data(), bytes.size());
  };
  const auto microseconds = [&](const auto& queue) {
    constexpr std::uint32_t kTurns = 200;
    TimePoint start;
    for (const std::uint32_t turns : {kCodecSlots, kTurns}) {
      start = Clock::now();
      for (std::uint32_t turn = 0; turn < turns; ++turn)
        queue(GpuChunk{arrays.slot(turn % kCodecSlots), static_cast<std::uint32_t>(frame.size()),
                       element_bytes, chunks.slot(turn % kCodecSlots), scratch.data(), stream->native()});
      stream->synchronize();
    }
    return to_seconds(Clock::now() - start) * 1e6 / kTurns;
  };
  bool right = true;
  const auto decoding = [&](std::uint32_t bytes) {
    std::vector<std::byte> decoded(frame.size(), std::byte{0x5a});
    fill(arrays, decoded);
    const double time = microseconds([&](const GpuChunk& work) { work.decode(bytes, &damaged); });
    gpu->copy_now(decoded.data(), arrays.slot(0), decoded.size());
    right &= damaged == 0 && decoded == frame;
    return time;
  };

  while (state.KeepRunning()) {
    fill(arrays, frame);
    state.counters["encode_us"] = microseconds([&](const GpuChunk& work) { work.encode(&our_bytes); });
    state.counters["decode_own_us"] = decoding(our_bytes);
    fill(chunks, theirs);
    state.counters["decode_us"] = decoding(their_bytes);
  }
  state.counters["bytes"] = our_bytes;
  state.counters["liblz4_bytes"] = their_bytes;
  if (!right) state.SkipWithError("the frame came back changed");
}

BENCHMARK(gpu_codec)->Name("codec/gpu")->Iterations(1);

}  // namespace
}  // namespace framewire
#endif
