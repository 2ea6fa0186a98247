// The CPU's bitshuffle and LZ4 on a reference frame of Poisson counts, on all the cores that it may use.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <random>

#include "framewire/format.h"
#include "stages/codecs/bitshuffle.h"

namespace framewire {
namespace {

struct CodedCounts {
  CodedCounts() {
    std::mt19937_64 random(1);
    std::poisson_distribution<int> count(3);
    std::ranges::generate(pixels, [&] { return static_cast<std::uint16_t>(count(random)); });
    length = encode();
  }

  std::size_t encode() { return encoder.encode(std::as_bytes(std::span(pixels)), chunk.data()); }

  FrameFormat format{{4096, 4096}, DType::u16};
  std::vector<std::uint16_t> pixels = std::vector<std::uint16_t>(format.elements());
  std::vector<std::byte> chunk = std::vector<std::byte>(format.with(Codec::bslz4).bytes());
  Bslz4Encoder encoder{sizeof(std::uint16_t)};
  std::size_t length = 0;
};

CodedCounts& coded_counts() {
  static CodedCounts counts;
  return counts;
}

void bslz4_encode_on_cpu(benchmark::State& state) {
  CodedCounts& counts = coded_counts();
  for ([[maybe_unused]] auto turn : state) benchmark::DoNotOptimize(counts.encode());
  state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(counts.format.bytes()));
  state.counters["chunk_bytes"] = static_cast<double>(counts.length);
}
BENCHMARK(bslz4_encode_on_cpu)->Name("cpu_codec/encode")->UseRealTime()->Unit(benchmark::kMicrosecond);

void bslz4_decode_on_cpu(benchmark::State& state) {
  const CodedCounts& counts = coded_counts();
  std::vector<std::uint16_t> decoded(counts.pixels.size());
  for ([[maybe_unused]] auto turn : state)
    decode_bslz4(std::span(counts.chunk).first(counts.length), sizeof(std::uint16_t),
                 std::as_writable_bytes(std::span(decoded)));
  if (decoded != counts.pixels) state.SkipWithError("the frame was decoded wrongly");
  state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(counts.format.bytes()));
}
BENCHMARK(bslz4_decode_on_cpu)->Name("cpu_codec/decode")->UseRealTime()->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace framewire
