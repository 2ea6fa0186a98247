// Gathers Moments over a thread, a block and a whole grid, in an order that never varies.
#pragma once

#include "stages/imaging/image_pass.h"

namespace framewire::imaging {

inline constexpr unsigned kBlockThreads = 256;
inline constexpr unsigned kWarp = 32;

template <class Real>
class ThreadMoments {
 public:
  __device__ void add(Real value) {
    if (isnan(value)) return;
    if (count_++ == 0) pivot_ = isfinite(value) ? value : Real{0};
    const double offset = static_cast<double>(value) - pivot_;
    sum_ += offset;
    squares_ += offset * offset;
    min_ = fmin(min_, value);
    max_ = fmax(max_, value);
  }

  __device__ Moments total() const {
    return {static_cast<double>(count_), pivot_, sum_, squares_, min_, max_};
  }

 private:
  unsigned count_ = 0;
  double pivot_ = 0;
  double sum_ = 0;
  double squares_ = 0;
  Real min_ = HUGE_VALF;
  Real max_ = -HUGE_VALF;
};

/// The first of each `lanes` lanes gets their total.
__device__ inline Moments merge_lanes(Moments own, unsigned lanes) {
  for (unsigned distance = lanes / 2; distance > 0; distance /= 2) {
    const auto other = [distance](double value) { return __shfl_down_sync(~0U, value, distance); };
    own.merge({other(own.count), other(own.pivot), other(own.sum), other(own.squares), other(own.min),
               other(own.max)});
  }
  return own;
}

/// Thread 0 gets the block's total.
__device__ inline Moments merge_block(Moments own) {
  constexpr unsigned kWarps = kBlockThreads / kWarp;
  // Plain storage, as shared memory runs no constructors.
  __shared__ double storage[kWarps * sizeof(Moments) / sizeof(double)];
  auto* of_warp = reinterpret_cast<Moments*>(storage);
  own = merge_lanes(own, kWarp);
  if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = own;
  __syncthreads();
  if (threadIdx.x < kWarp) own = merge_lanes(of_warp[threadIdx.x % kWarps], kWarps);
  return own;
}

/// The last block to arrive merges them all and writes `result`, which saves a second launch and a copy.
__device__ inline void merge_grid(Moments own, GpuScratch* scratch, Moments* result) {
  own = merge_block(own);
  if (gridDim.x > 1) {
    __shared__ bool is_last;
    if (threadIdx.x == 0) {
      scratch->partial[blockIdx.x] = own;
      __threadfence();
      // Wraps to zero, ready for the lane's next frame.
      is_last = atomicInc(&scratch->blocks_done, gridDim.x - 1) == gridDim.x - 1;
      __threadfence();
    }
    __syncthreads();
    if (!is_last) return;
    own = {};
#pragma unroll 4
    for (unsigned block = threadIdx.x; block < gridDim.x; block += kBlockThreads)
      own.merge(scratch->partial[block]);
    own = merge_block(own);
  }
  if (threadIdx.x == 0) *result = own;
}

}  // namespace framewire::imaging
