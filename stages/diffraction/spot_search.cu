#include "pipeline/base/device/cuda/cuda_error.h"
#include "stages/diffraction/spot_search.h"
#include "stages/diffraction/tile.cuh"

namespace framewire::diffraction {
namespace {

/// A tile overlaps its neighbours by what their windows reach.
constexpr unsigned kOwnColumns = kTileColumns - 2 * kLargestRadius;
constexpr unsigned kLanePixels = kTileColumns / 32;
constexpr unsigned kWarpRows = kTileRows / (kTileThreads / 32);
/// So many threads sum one candidate's window, a row each.
constexpr unsigned kWindowLanes = 8;

using Four = Packet<float, kLanePixels>;

FRAMEWIRE_ANY_DEVICE unsigned own_rows(int radius) { return kTileRows - 2 * radius; }

/// Never more than the pixel. One that is too bright to sum becomes -0, which adds nothing and can be told.
template <class Pixel>
__device__ float summand(Pixel pixel) {
  if constexpr (sizeof(Pixel) > 2) {
    if (pixel >= static_cast<Pixel>(kTooBrightToSum)) return -0.0F;
  }
  if constexpr (std::is_same_v<Pixel, double>) return __double2float_rd(pixel);
  if constexpr (std::is_same_v<Pixel, std::int64_t>) return __ll2float_rd(pixel);
  if constexpr (std::is_same_v<Pixel, std::int32_t>) return __int2float_rd(pixel);
  return static_cast<float>(pixel);
}

/// A bit for each of the thread's pixels that the sieve lets through: four columns of its warp's rows. All
/// sums are rounded down, as the sieve needs.
template <int Radius>
__device__ unsigned sift(const float* tile, const StrongSieve<float>& sieve) {
  const unsigned lane = threadIdx.x % 32;
  const unsigned top = threadIdx.x / 32 * kWarpRows;
  const auto row_at = [&](unsigned down) {
    return *reinterpret_cast<const Four*>(tile + (top + down) * kTilePitch + lane * kLanePixels);
  };
  if (top >= own_rows(Radius)) return 0;
  Four columns{};
  const auto add = [&](const Four& row, float sign) {
#pragma unroll
    for (unsigned i = 0; i < kLanePixels; ++i) columns.at[i] = __fadd_rd(columns.at[i], sign * row.at[i]);
  };
#pragma unroll
  for (unsigned down = 0; down < 2 * Radius; ++down) add(row_at(down), 1);
  unsigned candidates = 0;
#pragma unroll 1
  for (unsigned down = 0; down < min(kWarpRows, own_rows(Radius) - top); ++down) {
    add(row_at(down + 2 * Radius), 1);
    float near[kLanePixels + 2 * Radius];
#pragma unroll
    for (int i = 0; i < kLanePixels + 2 * Radius; ++i) {
      const int column = i - Radius;
      const float own = columns.at[column & 3];
      near[i] = column >> 2 == 0 ? own : __shfl_sync(kEveryLane, own, lane + (column >> 2));
    }
    float sum = near[0];
#pragma unroll
    for (int i = 1; i < 2 * Radius; ++i) sum = __fadd_rd(sum, near[i]);
    const Four values = row_at(down + Radius);
    unsigned bits = 0;
#pragma unroll
    for (unsigned i = 0; i < kLanePixels; ++i) {
      sum = __fadd_rd(sum, near[i + 2 * Radius]);
      if (sieve.passes(values.at[i], sum) | (__float_as_uint(values.at[i]) == 1U << 31)) bits |= 1U << i;
      sum = __fadd_rd(sum, -near[i]);
    }
    candidates |= bits << down * kLanePixels;
    add(row_at(down), -1);
  }
  return lane * kLanePixels - kLargestRadius < kOwnColumns ? candidates : 0;
}

template <int Radius = kLargestRadius>
__device__ unsigned sift_with(int radius, const float* tile, const StrongSieve<float>& sieve) {
  if constexpr (Radius > 1) {
    if (radius < Radius) return sift_with<Radius - 1>(radius, tile, sieve);
  }
  return sift<Radius>(tile, sieve);
}

/// Every lane of the warp calls it.
__device__ void test_candidate(const SpotSearch& search, unsigned plane, int row, int column, bool exists) {
  const Dispersion& test = search.dispersion;
  WindowSums sums;
  if (exists) {
    search.image.visit([&](const auto* frame) {
#pragma unroll 1
      for (int down = threadIdx.x % kWindowLanes; down <= 2 * test.radius; down += kWindowLanes)
        test.add_row(sums, search.image, frame, plane, row + down - test.radius, column);
    });
  }
#pragma unroll
  for (unsigned step = 1; step < kWindowLanes; step *= 2) {
    sums.count += __shfl_xor_sync(kEveryLane, sums.count, step);
    sums.sum += __shfl_xor_sync(kEveryLane, sums.sum, step);
    sums.squares += __shfl_xor_sync(kEveryLane, sums.squares, step);
  }
  if (exists && threadIdx.x % kWindowLanes == 0 &&
      test.is_strong(search.image.value_at(search.image.index_of(plane, row, column)), sums))
    search.mark_strong(plane, row, column);
}

__global__ void __launch_bounds__(kTileThreads, 4)
    mark_strong_pixels(const __grid_constant__ SpotSearch search, const StrongSieve<float> sieve) {
  __shared__ alignas(16) union {
    float tile[kTileRows * kTilePitch];
    /// Places in the tile, once that has been sifted.
    std::uint16_t candidates[kTileRows * kTileColumns];
  } shared;
  __shared__ unsigned count;
  const Image& image = search.image;
  const int radius = search.dispersion.radius;
  const unsigned across = packets_for(image.columns, kOwnColumns);
  const unsigned down = packets_for(image.rows, own_rows(radius));
  const TileCorner corner{blockIdx.x / across / down,
                          static_cast<int>(blockIdx.x / across % down * own_rows(radius)) - radius,
                          static_cast<int>(blockIdx.x % across * kOwnColumns) - kLargestRadius};
  image.visit([&](const auto* frame) {
    load_tile(image, frame, corner, shared.tile, 0, [](auto pixel) { return summand(pixel); });
  });
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  unsigned bits = sift_with(radius, shared.tile, sieve);
  unsigned next = bits != 0 ? atomicAdd(&count, __popc(bits)) : 0;
  __syncthreads();
  for (; bits != 0; bits &= bits - 1) {
    const unsigned bit = __ffs(bits) - 1;
    shared.candidates[next++] = (threadIdx.x / 32 * kWarpRows + bit / kLanePixels + radius) * kTileColumns +
                                threadIdx.x % 32 * kLanePixels + bit % kLanePixels;
  }
  __syncthreads();
#pragma unroll 1
  for (unsigned first = threadIdx.x / 32 * (32 / kWindowLanes); first < count;
       first += kTileThreads / kWindowLanes) {
    const unsigned index = first + threadIdx.x % 32 / kWindowLanes;
    const unsigned place = shared.candidates[min(index, count - 1)];
    test_candidate(search, corner.plane, corner.top + place / kTileColumns,
                   corner.left + place % kTileColumns, index < count);
  }
}

__global__ void make_pass(const __grid_constant__ SpotSearch search, SpotSearch::Pass pass) {
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  const unsigned threads = gridDim.x * blockDim.x;
  if (pass == SpotSearch::Pass::clear) {
    for (unsigned slot = thread; slot < search.listed_spots(); slot += threads) search.deliver(slot);
    if (thread == 0) *search.result = *search.counts;
  }
  for (unsigned i = thread, words = search.counts->words; i < words; i += threads)
    search.work_on(pass, search.used_words[i]);
}

}  // namespace

void find_spots_on_gpu(const SpotSearch& search, void* native_stream) {
  // The host does not know how many words are used.
  constexpr unsigned kPassBlocks = 256;
  constexpr unsigned kPassThreads = 128;
  const auto stream = static_cast<cudaStream_t>(native_stream);
  const Image& image = search.image;
  check_cuda(cudaMemsetAsync(search.counts, 0, sizeof(SpotCounts), stream), "launching spots");
  const unsigned tiles =
      packets_for(image.columns, kOwnColumns) * packets_for(image.rows, own_rows(search.dispersion.radius));
  mark_strong_pixels<<<tiles * image.planes, kTileThreads, 0, stream>>>(
      search, StrongSieve<float>(search.dispersion));
  for (int pass = 0; pass < SpotSearch::kPasses; ++pass)
    make_pass<<<kPassBlocks, kPassThreads, 0, stream>>>(search, static_cast<SpotSearch::Pass>(pass));
  check_cuda(cudaGetLastError(), "launching spots");
}

}  // namespace framewire::diffraction
