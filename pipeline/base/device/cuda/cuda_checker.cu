#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include <algorithm>
#include <cstring>

#include "pipeline/base/device/cuda/block_hashes.cuh"
#include "pipeline/base/device/cuda/cuda_checker.h"
#include "pipeline/base/device/cuda/cuda_error.h"

namespace framewire {
namespace {

using hashes::kLanes;
using hashes::Word;

constexpr unsigned kThreads = 128;
/// Small frames share a launch, whose second grid axis counts them.
constexpr std::size_t kMostFrames = 64;

/// A frame's blocks to work on, or its marks.
struct Span {
  std::size_t first;
  std::size_t end;
};

struct Batch {
  CheckedFrame frames[kMostFrames];
  Span spans[kMostFrames];
  Word* totals;

  __device__ unsigned char* bytes() const {
    return reinterpret_cast<unsigned char*>(frames[blockIdx.y].bytes);
  }
  __device__ std::size_t size() const { return frames[blockIdx.y].size; }
  __device__ std::size_t end() const { return spans[blockIdx.y].end; }
  __device__ std::size_t index(unsigned threads_each) const {
    return spans[blockIdx.y].first + (std::size_t{blockIdx.x} * kThreads + threadIdx.x) / threads_each;
  }
  __device__ void add(Word share) const {
    for (unsigned distance = 1; distance < warpSize; distance *= 2)
      share += __shfl_down_sync(hashes::kWholeWarp, share, distance);
    if (threadIdx.x % warpSize == 0 && share != 0) atomicAdd(totals + blockIdx.y, share);
  }
};

template <bool Aligned>
__global__ void add_xxh64(const __grid_constant__ Batch batch) {
  const std::size_t index = batch.index(kLanes);
  const std::size_t start = min(index * kChecksumBlockBytes, batch.size());
  const auto length = static_cast<unsigned>(min(batch.size() - start, kChecksumBlockBytes));
  batch.add(hashes::xxh64<Aligned>(batch.bytes() + start, length, index));
}

template <bool Aligned>
__global__ void add_xxh3(const __grid_constant__ Batch batch, const __grid_constant__ hashes::Secret given) {
  // The grid suits the batch's longest frame.
  if (std::size_t{blockIdx.x} * (kThreads / kLanes) >= batch.end()) return;
  __shared__ hashes::Secret secret;
  if (threadIdx.x < sizeof secret / sizeof(Word))
    reinterpret_cast<Word*>(&secret)[threadIdx.x] = reinterpret_cast<const Word*>(&given)[threadIdx.x];
  __syncthreads();
  const std::size_t index = batch.index(kLanes);
  const Word hash =
      hashes::xxh3<Aligned>(batch.bytes() + min(index, batch.end() - 1) * kChecksumBlockBytes, secret);
  batch.add(index < batch.end() ? hash * (2 * index + 1) : 0);
}

template <bool Sets>
__global__ void visit_marks(const __grid_constant__ Batch batch) {
  const std::size_t mark = batch.index(1) + 1;
  const Word word = batch.frames[blockIdx.y].word;
  bool found = false;
  if (mark <= batch.end()) {
    unsigned char* at =
        batch.bytes() + (mark == batch.end() ? batch.size() : mark * kChecksumBlockBytes) - sizeof word;
    for (unsigned i = 0; Sets && i < sizeof word; ++i) at[i] = static_cast<unsigned char>(word >> 8 * i);
    found = !Sets && hashes::load_bytes(at, sizeof word) == word;
  }
  if (!Sets) batch.add(found ? 1 : 0);
}

hashes::Secret default_secret() {
  constexpr std::size_t kLastStripeAt = 121;
  constexpr std::size_t kMergingAt = 11;
  hashes::Secret secret{};
  XXH3_generateSecret_fromSeed(secret.words, 0);
  const auto* bytes = reinterpret_cast<const std::byte*>(secret.words);
  std::memcpy(secret.last_stripe, bytes + kLastStripeAt, sizeof secret.last_stripe);
  std::memcpy(secret.merging, bytes + kMergingAt, sizeof secret.merging);
  return secret;
}

class CudaChecker final : public FrameChecker {
 public:
  explicit CudaChecker(Gpu& gpu)
      : gpu_(gpu),
        totals_(gpu.allocate(sizeof last_totals_, Memory::gpu, false)),
        results_(gpu.allocate(sizeof last_totals_, Memory::pinned, false)),
        stream_(gpu.make_stream()) {
    // Loads the kernels, since a first launch may wait for the whole GPU.
    gpu.select();
    cudaFuncAttributes attributes;
    for (const auto kernel : {add_xxh64<true>, add_xxh64<false>, visit_marks<true>, visit_marks<false>})
      check_cuda(cudaFuncGetAttributes(&attributes, kernel), "loading the checksum kernels");
    for (const auto kernel : {add_xxh3<true>, add_xxh3<false>})
      check_cuda(cudaFuncGetAttributes(&attributes, kernel), "loading the checksum kernels");
  }

  void checksum(ChecksumKind kind, std::span<CheckedFrame> frames) override {
    const bool aligned = std::ranges::all_of(frames, [](const CheckedFrame& frame) {
      return reinterpret_cast<std::uintptr_t>(frame.bytes) % sizeof(ulonglong2) == 0;
    });
    const auto by_xxh3 = [kind](std::size_t size) {
      return Span{0, kind == ChecksumKind::xxh3 ? size / kChecksumBlockBytes : 0};
    };
    const auto by_xxh64 = [&](std::size_t size) {
      return Span{by_xxh3(size).end, round_up(size, kChecksumBlockBytes) / kChecksumBlockBytes};
    };
    in_batches(frames, true, [&] {
      launch(aligned ? add_xxh3<true> : add_xxh3<false>, by_xxh3, kLanes, secret_);
      launch(aligned ? add_xxh64<true> : add_xxh64<false>, by_xxh64, kLanes);
    });
  }

  void set_marks(std::span<CheckedFrame> frames) override {
    in_batches(frames, false, [&] { launch(visit_marks<true>, all_marks, 1); });
  }

  void count_marks(std::span<CheckedFrame> frames) override {
    in_batches(frames, true, [&] { launch(visit_marks<false>, all_marks, 1); });
  }

 private:
  static Span all_marks(std::size_t size) { return {0, marks_in(size)}; }

  template <class Work>
  void in_batches(std::span<CheckedFrame> frames, bool has_results, Work work) {
    gpu_.select();
    batch_.totals = totals_.as<Word>();
    for (; !frames.empty(); frames = frames.subspan(frames_)) {
      frames_ = static_cast<unsigned>(std::min(frames.size(), kMostFrames));
      std::ranges::copy(frames.first(frames_), batch_.frames);
      work();
      if (has_results) stream_->copy(results_.data(), totals_.data(), frames_ * sizeof(Word));
      stream_->synchronize();
      // The totals are never cleared: a frame's result is what its total has grown by.
      for (unsigned i = 0; has_results && i < frames_; ++i) {
        const Word total = results_.as<Word>()[i];
        frames[i].word = total - std::exchange(last_totals_[i], total);
      }
    }
  }

  template <class Kernel, class SpanOf, class... More>
  void launch(Kernel kernel, SpanOf span_of, unsigned threads_each, const More&... more) {
    std::size_t longest = 0;
    for (unsigned i = 0; i < frames_; ++i) {
      const Span span = batch_.spans[i] = span_of(batch_.frames[i].size);
      longest = std::max(longest, span.end - span.first);
    }
    if (longest == 0) return;
    const dim3 grid(static_cast<unsigned>(round_up(longest * threads_each, kThreads) / kThreads), frames_);
    kernel<<<grid, kThreads, 0, static_cast<cudaStream_t>(stream_->native())>>>(batch_, more...);
    check_cuda(cudaGetLastError(), "launching a kernel that checks frames");
  }

  Gpu& gpu_;
  Word last_totals_[kMostFrames] = {};
  Buffer totals_;
  Buffer results_;
  std::unique_ptr<Stream> stream_;
  hashes::Secret secret_ = default_secret();
  Batch batch_{};
  unsigned frames_ = 0;
};

}  // namespace

std::unique_ptr<FrameChecker> make_cuda_checker(Gpu& gpu) { return std::make_unique<CudaChecker>(gpu); }

}  // namespace framewire
