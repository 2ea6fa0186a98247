#include "pipeline/base/device/cuda/cuda_error.h"
#include "stages/diffraction/bin_matrix.h"
#include "stages/diffraction/tile.cuh"

namespace framewire::diffraction {
namespace {

/// Lanes with the same cell are neighbours. The first of them adds for all.
__device__ void add_of_warp(CellSums<float> sums, unsigned cell, bool has_bundle, CellSums<double>* cells) {
  const unsigned lane = threadIdx.x % 32;
  const unsigned key = has_bundle ? cell : ~0U;
  const bool is_first = __shfl_up_sync(kEveryLane, key, 1) != key || lane == 0;
  const unsigned later_firsts = __ballot_sync(kEveryLane, is_first) >> lane >> 1;
  const unsigned followers = later_firsts != 0 ? __ffs(later_firsts) - 1 : 31 - lane;
#pragma unroll
  for (unsigned step = 1; step < 32; step *= 2) {
    const CellSums<float> next{__shfl_down_sync(kEveryLane, sums.signal, step),
                               __shfl_down_sync(kEveryLane, sums.variance, step),
                               __shfl_down_sync(kEveryLane, sums.norm, step)};
    if (step <= followers)
      sums = {sums.signal + next.signal, sums.variance + next.variance, sums.norm + next.norm};
  }
  if (!is_first || !has_bundle) return;
  atomicAdd(&cells[cell].signal, static_cast<double>(sums.signal));
  atomicAdd(&cells[cell].variance, static_cast<double>(sums.variance));
  atomicAdd(&cells[cell].norm, static_cast<double>(sums.norm));
}

template <bool Splits>
__global__ void __launch_bounds__(kTileThreads, 4)
    add_tiles(const __grid_constant__ BinMatrix matrix, CellSums<double>* cells) {
  __shared__ alignas(16) float values[kTileSpare + 1];
  // A tile's planes run together, so that its bundles come from the cache.
  const unsigned plane = blockIdx.x % matrix.image.planes;
  const unsigned tile = blockIdx.x / matrix.image.planes;
  const unsigned first = matrix.first_bundles[tile];
  const unsigned end = matrix.first_bundles[tile + 1];
  if (first == end) return;
  const TileCorner corner{plane, static_cast<int>(tile / matrix.tiles_across() * kTileRows),
                          static_cast<int>(tile % matrix.tiles_across() * kTileColumns)};
  matrix.image.visit([&](const auto* frame) {
    load_tile(matrix.image, frame, corner, values, NAN, [](auto pixel) { return static_cast<float>(pixel); });
  });
  if (threadIdx.x == 0) values[kTileSpare] = 0;
  auto bundle = LoadedBundle<Splits>::of(matrix, min(first + threadIdx.x, end - 1));
  __syncthreads();
#pragma unroll 1
  for (unsigned index = first + threadIdx.x; index - threadIdx.x % 32 < end; index += kTileThreads) {
    const CellSums<float> sums = bundle.sum(values, matrix.norms + min(index, end - 1));
    const unsigned cell = bundle.head.cell;
    if (index + kTileThreads < end) bundle = LoadedBundle<Splits>::of(matrix, index + kTileThreads);
    add_of_warp(sums, cell, index < end, cells + plane * matrix.cells);
  }
}

__global__ void finish_cells(const Launch launch, unsigned cells) {
  const unsigned cell = blockIdx.x * blockDim.x + threadIdx.x;
  if (cell < cells) finish_cell(launch, cell);
}

}  // namespace

void integrate_on_gpu(const BinMatrix& matrix, const Launch& launch) {
  const auto stream = static_cast<cudaStream_t>(launch.stream);
  const FramePlace place = launch.frame.place;
  const auto add = matrix.weights != nullptr ? add_tiles<true> : add_tiles<false>;
  add<<<matrix.image.planes * matrix.tiles(), kTileThreads, 0, stream>>>(
      matrix, launch.scratch.at<CellSums<double>>(place));
  const unsigned cells = matrix.image.planes * matrix.cells;
  finish_cells<<<packets_for(cells, 128), 128, 0, stream>>>(launch, cells);
  check_cuda(cudaGetLastError(), "launching integrate");
}

}  // namespace framewire::diffraction
