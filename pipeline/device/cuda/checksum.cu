// XXH64 as its specification gives it. Four threads share a block, one for each of its accumulators.
#include "pipeline/device/checksum.h"
#include "pipeline/device/cuda/cuda_error.h"
#include "pipeline/device/gpu.h"

namespace framewire {
namespace {

using Word = unsigned long long;  // as atomicAdd and the shuffles take it

constexpr Word kPrime1 = 0x9E3779B185EBCA87;
constexpr Word kPrime2 = 0xC2B2AE3D27D4EB4F;
constexpr Word kPrime3 = 0x165667B19E3779F9;
constexpr Word kPrime4 = 0x85EBCA77C2B2AE63;
constexpr Word kPrime5 = 0x27D4EB2F165667C5;
constexpr unsigned kLanes = 4;
constexpr unsigned kStripeBytes = 32;
constexpr unsigned kThreads = 128;
constexpr unsigned kWholeWarp = 0xffffffff;

__device__ Word rotate(Word value, int bits) { return value << bits | value >> (64 - bits); }
__device__ Word mix(Word accumulator, Word input) {
  return rotate(accumulator + input * kPrime2, 31) * kPrime1;
}

__device__ Word load_bytes(const unsigned char* bytes, unsigned count) {
  Word value = 0;
  for (unsigned i = 0; i < count; ++i) value |= Word{bytes[i]} << 8 * i;
  return value;
}

__device__ Word finish(Word hash, const unsigned char* rest, unsigned count) {
  for (; count >= 8; rest += 8, count -= 8)
    hash = rotate(hash ^ mix(0, load_bytes(rest, 8)), 27) * kPrime1 + kPrime4;
  for (; count >= 4; rest += 4, count -= 4)
    hash = rotate(hash ^ load_bytes(rest, 4) * kPrime1, 23) * kPrime2 + kPrime3;
  for (; count > 0; ++rest, --count) hash = rotate(hash ^ *rest * kPrime5, 11) * kPrime1;
  hash = (hash ^ hash >> 33) * kPrime2;
  hash = (hash ^ hash >> 29) * kPrime3;
  return hash ^ hash >> 32;
}

template <bool Aligned>
__global__ void add_block_hashes(const unsigned char* __restrict__ bytes, std::size_t size, Word* total) {
  const unsigned lane = threadIdx.x % kLanes;
  const Word seed = (Word{blockIdx.x} * kThreads + threadIdx.x) / kLanes;
  const std::size_t start = min(static_cast<std::size_t>(seed * kChecksumBlockBytes), size);
  const auto length = static_cast<unsigned>(min(size - start, kChecksumBlockBytes));
  const unsigned stripes = length / kStripeBytes;

  Word own = seed + (lane == 0 ? kPrime1 + kPrime2 : lane == 1 ? kPrime2 : lane == 2 ? 0 : 0 - kPrime1);
#pragma unroll 16
  for (unsigned stripe = 0; stripe < stripes; ++stripe) {
    const unsigned char* word = bytes + start + stripe * kStripeBytes + lane * sizeof(Word);
    own = mix(own, Aligned ? *reinterpret_cast<const Word*>(word) : load_bytes(word, sizeof(Word)));
  }
  Word all[kLanes];
  for (unsigned i = 0; i < kLanes; ++i) all[i] = __shfl_sync(kWholeWarp, own, i, kLanes);

  Word hash = rotate(all[0], 1) + rotate(all[1], 7) + rotate(all[2], 12) + rotate(all[3], 18);
  for (const Word one : all) hash = (hash ^ mix(0, one)) * kPrime1 + kPrime4;
  if (stripes == 0) hash = seed + kPrime5;
  hash = lane == 0 && length > 0
             ? finish(hash + length, bytes + start + stripes * kStripeBytes, length % kStripeBytes)
             : 0;
  for (unsigned distance = kLanes; distance < warpSize; distance *= 2)
    hash += __shfl_down_sync(kWholeWarp, hash, distance);
  if (threadIdx.x % warpSize == 0) atomicAdd(total, hash);
}

class GpuChecksummer final : public Checksummer {
 public:
  explicit GpuChecksummer(Gpu& gpu)
      : gpu_(gpu),
        total_(gpu.allocate(2 * sizeof(Word), Memory::gpu, false)),
        result_(gpu.allocate(sizeof(Word), Memory::pinned, false)),
        stream_(gpu.make_stream()) {
    // Loads both kernels, since a first launch may wait for the whole GPU.
    for (const std::size_t offset : {8, 9}) GpuChecksummer::checksum(total_.data() + offset, 1);
  }

  std::uint64_t checksum(const std::byte* bytes, std::size_t size) override {
    constexpr std::size_t kBytesPerGridBlock = kChecksumBlockBytes * kThreads / kLanes;
    const auto grid = static_cast<unsigned>(round_up(size, kBytesPerGridBlock) / kBytesPerGridBlock);
    const bool aligned = reinterpret_cast<std::uintptr_t>(bytes) % sizeof(Word) == 0;
    gpu_.select();
    (aligned ? add_block_hashes<true>
             : add_block_hashes<false>)<<<grid, kThreads, 0, static_cast<cudaStream_t>(stream_->native())>>>(
        reinterpret_cast<const unsigned char*>(bytes), size, total_.as<Word>());
    check_cuda(cudaGetLastError(), "launching the checksum kernel");
    stream_->copy(result_.data(), total_.data(), sizeof(Word));
    stream_->synchronize();
    // The total is never cleared: this frame's share is what it has grown by.
    const Word total = *result_.as<Word>();
    return total - std::exchange(last_total_, total);
  }

 private:
  Gpu& gpu_;
  Buffer total_;
  Buffer result_;
  std::unique_ptr<Stream> stream_;
  Word last_total_ = 0;
};

}  // namespace

std::unique_ptr<Checksummer> make_gpu_checksummer(Gpu& gpu) { return std::make_unique<GpuChecksummer>(gpu); }

}  // namespace framewire
