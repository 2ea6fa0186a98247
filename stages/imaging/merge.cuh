// Merges each thread's `Total`, which is a few doubles, over a block and a whole grid, in an order that never
// varies.
#pragma once

#include "stages/imaging/image_pass.h"

namespace framewire::imaging {

inline constexpr unsigned kBlockThreads = 256;
inline constexpr unsigned kWarp = 32;
inline constexpr unsigned kWarps = kBlockThreads / kWarp;

/// The first of each `lanes` lanes gets their total.
template <class Total>
__device__ Total merge_lanes(Total own, unsigned lanes) {
  for (unsigned distance = lanes / 2; distance > 0; distance /= 2) {
    double words[sizeof(Total) / sizeof(double)];
    memcpy(words, &own, sizeof own);
#pragma unroll
    for (double& word : words) word = __shfl_down_sync(~0U, word, distance);
    Total other;
    memcpy(&other, words, sizeof other);
    own.merge(other);
  }
  return own;
}

/// Thread 0 gets the block's total.
template <class Total>
__device__ Total merge_block(Total own) {
  // Plain storage, as shared memory runs no constructors.
  __shared__ double storage[kWarps * sizeof(Total) / sizeof(double)];
  auto* of_warp = reinterpret_cast<Total*>(storage);
  own = merge_lanes(own, kWarp);
  if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = own;
  __syncthreads();
  if (threadIdx.x < kWarp) own = merge_lanes(of_warp[threadIdx.x % kWarps], kWarps);
  return own;
}

/// Every thread must call it. The last block sees all that thread 0 of each had seen.
__device__ inline bool is_last_block(unsigned* blocks_done) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) {
    __threadfence();
    // Wraps to zero, ready for the lane's next frame.
    is_last = atomicInc(blocks_done, gridDim.x - 1) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  return is_last;
}

/// Thread 0 gets the total of what so many blocks have left.
template <class Total>
__device__ Total merge_partials(const GridScratch<Total>* scratch, unsigned blocks) {
  Total own{};
#pragma unroll 4
  for (unsigned block = threadIdx.x; block < blocks; block += kBlockThreads)
    own.merge(scratch->partial[block]);
  return merge_block(own);
}

/// The last block to arrive merges them all, which saves a second launch. Returns true in the one thread
/// whose `own` is then the total.
template <class Total>
__device__ bool merge_grid(Total& own, GridScratch<Total>* scratch) {
  own = merge_block(own);
  if (gridDim.x > 1) {
    if (threadIdx.x == 0) scratch->partial[blockIdx.x] = own;
    if (!is_last_block(&scratch->blocks_done)) return false;
    own = merge_partials(scratch, gridDim.x);
  }
  return threadIdx.x == 0;
}

}  // namespace framewire::imaging
