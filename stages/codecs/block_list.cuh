// Finds a chunk's blocks on the GPU. Each length leads to the next, and following 4,096 of them in turn takes
// far longer than decoding. So the chunk is cut into stretches, the first block in each is guessed from what
// looks like a length, and all are walked at once. A guess stands only if the walk before it ends there.
#pragma once

#include <cub/block/block_scan.cuh>

#include "stages/codecs/gpu_codec.h"

namespace framewire::block_list {

constexpr unsigned kMostStretches = 1024;
constexpr unsigned kBlocksPerStretch = 4;
constexpr unsigned kNowhere = 0xffffffff;

/// What begins the decoder's scratch. Where each block's length is in the chunk follows it.
struct List {
  /// Both are 0 if the chunk is damaged.
  unsigned blocks;
  unsigned block_bytes;
  unsigned guesses[kMostStretches];

  __device__ unsigned* offsets() { return reinterpret_cast<unsigned*>(this + 1); }
};

static_assert(sizeof(List) + 16 <= GpuChunk::decoder_scratch_bytes(0));

__device__ inline unsigned big_endian_at(const std::uint8_t* bytes) {
  return unsigned{bytes[0]} << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

/// The most that LZ4 can spend on so many bytes.
__host__ __device__ constexpr unsigned longest_block_for(unsigned bytes) { return bytes + bytes / 255 + 16; }

/// A chunk, as its header describes it.
struct Chain {
  const std::uint8_t* bytes;
  unsigned size;
  /// 0 if the header is damaged.
  unsigned block_bytes = 0;
  unsigned blocks = 0;
  unsigned stretches = 0;
  unsigned stretch_bytes = 0;
  /// Where the elements that fill no group of eight begin, in a chunk with nothing after them.
  unsigned blocks_end = 0;

  __device__ Chain(const GpuChunk& work, unsigned chunk_bytes)
      : bytes(reinterpret_cast<const std::uint8_t*>(work.chunk)), size(chunk_bytes) {
    const unsigned group = 8 * work.element_bytes;
    const unsigned left_over = work.array_bytes % group;
    if (size < GpuChunk::kHeaderBytes + left_over) return;
    const unsigned stated = big_endian_at(bytes + 8);
    if (big_endian_at(bytes) != 0 || big_endian_at(bytes + 4) != work.array_bytes || stated % group != 0)
      return;
    const unsigned shuffled = work.array_bytes - left_over;
    block_bytes = min(stated == 0 ? GpuChunk::kUsualBlockBytes : stated, max(shuffled, group));
    blocks = (shuffled + block_bytes - 1) / block_bytes;
    blocks_end = size - left_over;
    stretches = min(max(blocks / kBlocksPerStretch, 1u), kMostStretches);
    stretch_bytes = (size - GpuChunk::kHeaderBytes) / stretches + 1;
  }

  __device__ unsigned start_of(unsigned stretch) const {
    return GpuChunk::kHeaderBytes + stretch * stretch_bytes;
  }
  __device__ bool could_be_length(unsigned length) const {
    return length - 1 < longest_block_for(block_bytes);
  }

  /// Where the block after this one is, or kNowhere if there can be none at `at`.
  __device__ unsigned after(unsigned at) const {
    if (at >= blocks_end || blocks_end - at <= GpuChunk::kLengthBytes) return kNowhere;
    const unsigned length = big_endian_at(bytes + at);
    at += GpuChunk::kLengthBytes;
    return could_be_length(length) && length <= blocks_end - at ? at + length : kNowhere;
  }

  /// Calls `visit` for each block from `at` to the end of a stretch, and returns where the next is.
  template <class Visit>
  __device__ unsigned walk(unsigned at, unsigned stretch, Visit visit) const {
    while (at < start_of(stretch + 1)) {
      const unsigned next = after(at);
      if (next != kNowhere) visit(at);
      at = next;
    }
    return at;
  }
};

constexpr unsigned kGuessThreads = 256;

/// One thread block for each stretch but the first.
__global__ void __launch_bounds__(kGuessThreads) guess_kernel(GpuChunk work, unsigned chunk_bytes) {
  constexpr unsigned kBytesEach = 8;
  constexpr unsigned kLengthsInARow = 3;
  __shared__ unsigned guess;
  const Chain chain(work, chunk_bytes);
  const unsigned stretch = blockIdx.x + 1;
  if (stretch >= chain.stretches) return;
  if (threadIdx.x == 0) guess = kNowhere;
  __syncthreads();
  const unsigned start = chain.start_of(stretch);
  const unsigned end =
      min(start + GpuChunk::kLengthBytes + longest_block_for(chain.block_bytes), chain.blocks_end);
  bool found = false;
  for (unsigned from = start / 4 * 4; from < end && !found; from += kGuessThreads * kBytesEach) {
    const unsigned own = from + threadIdx.x * kBytesEach;
    unsigned words[3];
#pragma unroll
    for (unsigned i = 0; i < 3; ++i)
      words[i] = own + 4 * i < chain.size ? reinterpret_cast<const unsigned*>(chain.bytes + own)[i] : 0;
    unsigned candidates = 0;
#pragma unroll
    for (unsigned i = 0; i < kBytesEach; ++i)
      candidates |=
          chain.could_be_length(__byte_perm(words[i / 4], words[i / 4 + 1], 0x0123 + i % 4 * 0x1111)) << i;
    for (; candidates != 0 && !found; candidates &= candidates - 1) {
      const unsigned candidate = own + __ffs(candidates) - 1;
      unsigned at = candidate >= start ? chain.after(candidate) : kNowhere;
      for (unsigned i = 1; i < kLengthsInARow && at < chain.blocks_end; ++i) at = chain.after(at);
      found = at != kNowhere;
      if (found) atomicMin(&guess, candidate);
    }
    found = __syncthreads_or(found);
  }
  if (threadIdx.x == 0) reinterpret_cast<List*>(work.scratch)->guesses[stretch] = guess;
}

/// One thread for each stretch.
__global__ void __launch_bounds__(kMostStretches) list_kernel(GpuChunk work, unsigned chunk_bytes) {
  using Scan = cub::BlockScan<unsigned, kMostStretches, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage scan;
  __shared__ unsigned exits[kMostStretches];
  __shared__ bool astray[kMostStretches];
  __shared__ unsigned first_astray;
  List& list = *reinterpret_cast<List*>(work.scratch);
  const Chain chain(work, chunk_bytes);
  const unsigned stretch = threadIdx.x;
  const bool exists = stretch < chain.stretches;
  unsigned entry = !exists ? kNowhere : stretch == 0 ? GpuChunk::kHeaderBytes : list.guesses[stretch];
  unsigned count = 0;
  if (stretch == 0) first_astray = kMostStretches;
  // Each turn mends the first wrong guess at least. One after a wrong guess waits, or the error would spread.
  for (bool walks = true, any_walks = true; any_walks; any_walks = __syncthreads_or(walks)) {
    if (walks) {
      count = 0;
      exits[stretch] = chain.walk(entry, stretch, [&](unsigned) { ++count; });
    }
    __syncthreads();
    const unsigned reached = exists && stretch > 0 ? exits[stretch - 1] : entry;
    astray[stretch] = reached != entry;
    __syncthreads();
    walks = reached != entry && reached != kNowhere && !astray[stretch - 1];
    if (walks) entry = reached;
  }
  if (astray[stretch]) atomicMin(&first_astray, stretch);
  __syncthreads();
  const bool stands = stretch < first_astray;
  unsigned index = 0;
  unsigned found = 0;
  Scan(scan).ExclusiveSum(stands ? count : 0, index, found);
  // What follows the last block may look like more.
  chain.walk(stands ? entry : kNowhere, stretch, [&](unsigned at) {
    if (index < chain.blocks) list.offsets()[index++] = at;
  });
  if (stretch > 0) return;
  list.blocks = found >= chain.blocks ? chain.blocks : 0;
  list.block_bytes = found >= chain.blocks ? chain.block_bytes : 0;
}

}  // namespace framewire::block_list
