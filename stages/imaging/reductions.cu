#include "framewire/launch.h"
#include "pipeline/base/device/cuda/cuda_error.h"
#include "stages/imaging/histogram.h"
#include "stages/imaging/merge.cuh"
#include "stages/imaging/reduce.h"

namespace framewire::imaging {
namespace {

constexpr unsigned kItemsAtOnce = 6;

template <class Pixel>
unsigned blocks_for(const Scan& scan, unsigned multiprocessors) {
  // Enough to have the memory's latency covered. More would only have more to merge.
  constexpr unsigned kBlocksEach = 2;
  return std::min({packets_for(scan.packets<Pixel>(), kBlockThreads * kItemsAtOnce),
                   kBlocksEach * multiprocessors, kMaxBlocks});
}

template <class Pixel, bool Checks, class Reducer>
__device__ void scan_on_gpu(const Scan& scan, const std::byte* frame, Reducer& reducer) {
  const unsigned packets = scan.packets<Pixel>();
#pragma unroll 1
  for (unsigned first = blockIdx.x * kBlockThreads * kItemsAtOnce + threadIdx.x; first < packets;
       first += gridDim.x * kBlockThreads * kItemsAtOnce) {
    ScanItem<Pixel, Checks> items[kItemsAtOnce];
#pragma unroll
    for (unsigned i = 0; i < kItemsAtOnce; ++i)
      items[i].load(scan, frame, min(first + i * kBlockThreads, packets - 1));
#pragma unroll
    for (unsigned i = 0; i < kItemsAtOnce; ++i) {
      if (first + i * kBlockThreads < packets) items[i].add_to(reducer, scan);
    }
  }
}

template <class Pixel, bool Checks, class Reducer>
__global__ void __launch_bounds__(kBlockThreads, 4)
    reduce_kernel(const Scan scan, Reducer reducer, const Launch launch) {
  const FramePlace place = place_of(launch);
  if (place.skip()) return;
  scan_on_gpu<Pixel, Checks>(scan, launch.input.at<std::byte>(place), reducer);
  typename Reducer::Total total = reducer.total();
  if (merge_grid(total, launch.scratch.at<GridScratch<typename Reducer::Total>>(place)))
    *launch.result.at<typename Reducer::Result>(place) = reducer.finish(total);
}

template <class Pixel, bool Checks>
__global__ void __launch_bounds__(kBlockThreads, 4)
    histogram_kernel(const Histogram histogram, const Scan scan, const Launch launch) {
  const FramePlace place = place_of(launch);
  if (place.skip()) return;
  extern __shared__ unsigned own[];
  for (unsigned i = threadIdx.x; i < histogram.counters(); i += kBlockThreads) own[i] = 0;
  __syncthreads();
  HistogramReducer<Pixel> reducer{histogram, own};
  scan_on_gpu<Pixel, Checks>(scan, launch.input.at<std::byte>(place), reducer);
  __syncthreads();

  auto* all = launch.scratch.at<unsigned>(place);
  for (unsigned i = threadIdx.x; i < histogram.counters(); i += kBlockThreads) {
    if (own[i] != 0) atomicAdd(all + i, own[i]);
  }
  __syncthreads();
  if (!is_last_block(all + histogram.counters())) return;
  for (unsigned i = threadIdx.x; i < histogram.counters(); i += kBlockThreads)
    launch.result.at<unsigned>(place)[i] = atomicExch(all + i, 0);
}

}  // namespace

template <class Pixel, class Reducer>
void reduce_on_gpu(const Reduction<Pixel, Reducer>& reduction, const Scan& scan, const Launch& launch) {
  const auto kernel =
      scan.checks ? reduce_kernel<Pixel, true, Reducer> : reduce_kernel<Pixel, false, Reducer>;
  kernel<<<blocks_for<Pixel>(scan, reduction.multiprocessors), kBlockThreads, 0,
           static_cast<cudaStream_t>(launch.stream)>>>(scan, reduction.blank, launch);
  check_cuda(cudaGetLastError(), "launching a reduction");
}

template <class Pixel>
void count_on_gpu(const Histogram& histogram, const Scan& scan, unsigned multiprocessors,
                  const Launch& launch) {
  const auto kernel = scan.checks ? histogram_kernel<Pixel, true> : histogram_kernel<Pixel, false>;
  kernel<<<blocks_for<Pixel>(scan, multiprocessors), kBlockThreads, histogram.counters() * sizeof(unsigned),
           static_cast<cudaStream_t>(launch.stream)>>>(histogram, scan, launch);
  check_cuda(cudaGetLastError(), "launching a histogram");
}

#define FRAMEWIRE_INSTANTIATE(T)                                                                          \
  template void reduce_on_gpu(const Reduction<T, MeasureReducer<T, false>>&, const Scan&, const Launch&); \
  template void reduce_on_gpu(const Reduction<T, MeasureReducer<T, true>>&, const Scan&, const Launch&);  \
  template void reduce_on_gpu(const Reduction<T, VetoReducer<T>>&, const Scan&, const Launch&);           \
  template void count_on_gpu<T>(const Histogram&, const Scan&, unsigned, const Launch&);
FRAMEWIRE_EACH_COMPONENT(FRAMEWIRE_INSTANTIATE)

}  // namespace framewire::imaging
