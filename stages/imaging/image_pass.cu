#include <algorithm>
#include <array>

#include "pipeline/device/cuda/cuda_error.h"
#include "pipeline/step/launch.cuh"
#include "stages/compute/packet.h"
#include "stages/imaging/image_pass.h"
#include "stages/imaging/merge.cuh"
#include "stages/imaging/strips.cuh"

namespace framewire::imaging {
namespace {

__device__ void report_moments(Moments own, const Launch& launch, FramePlace place) {
  if (merge_grid(own, launch.scratch.at<GridScratch<Moments>>(place)))
    *launch.result.at<Moments>(place) = own;
}

/// Four columns make a float4 of each map, so that a warp's every load is one unbroken run.
constexpr unsigned kQuad = 4;

/// A patch is four columns of `Factor` rows. A thread loads several before it uses any, to have enough
/// bytes under way to fill the memory's latency.
template <unsigned Factor, bool Corrects>
constexpr unsigned kPatchesAtOnce = std::max(1U, (Corrects ? 2 : 8) / Factor);

template <class Pixel, unsigned Factor, bool Corrects>
struct Patch {
  using Real = std::conditional_t<Corrects, float, Exact<Pixel>>;
  using MapQuad = Packet<float, kQuad>;
  static constexpr unsigned kBins = kQuad / Factor;

  Packet<Pixel, kQuad> raw[Factor];
  MapQuad dark[Factor];
  MapQuad gain[Factor];

  __device__ void load(const ImagePass& pass, const Pixel* __restrict__ input, unsigned patch) {
    const unsigned quads = pass.columns / kQuad;
    const unsigned output_row = patch / quads;
    const unsigned plane = pass.planes == 1 ? 0 : output_row / (pass.rows / Factor);
    const unsigned first = (output_row - plane * (pass.rows / Factor)) * Factor * quads + patch % quads;
    const auto* raw_quads = reinterpret_cast<const Packet<Pixel, kQuad>*>(input) + plane * pass.rows * quads;
#pragma unroll
    for (unsigned row = 0; row < Factor; ++row) {
      const unsigned quad = first + row * quads;
      raw[row] = load_once(raw_quads + quad);
      if constexpr (Corrects) {
        dark[row] = load_map(pass, pass.dark, quad, 0);
        gain[row] = load_map(pass, pass.gain, quad, 1);
      }
    }
  }

  __device__ static MapQuad load_map(const ImagePass& pass, const float* map, unsigned quad, float absent) {
    if (map == nullptr) return {{absent, absent, absent, absent}};
    const MapQuad* address = reinterpret_cast<const MapQuad*>(map) + quad;
    return quad < pass.cached_map_pixels / kQuad ? *address : load_once(address);
  }

  __device__ Real pixel(const ImagePass& pass, unsigned row, unsigned column) const {
    const auto value = static_cast<Exact<Pixel>>(raw[row].at[column]);
    if constexpr (Corrects) {
      return correct_pixel(value, dark[row].at[column], gain[row].at[column],
                           pass.saturation_as<Exact<Pixel>>(), pass.fill);
    } else {
      return value;
    }
  }

  __device__ void finish(const ImagePass& pass, std::byte* output, unsigned patch,
                         RunningMoments<Real>& moments) const {
    Real bins[kBins] = {};
#pragma unroll
    for (unsigned i = 0; i < Factor * kQuad; ++i)
      bins[i % kQuad / Factor] += pixel(pass, i / kQuad, i % kQuad);
#pragma unroll
    for (Real& bin : bins) {
      bin = pass.finish_bin(bin);
      if (pass.measures) moments.add(bin);
    }
    const auto store = [&]<class Stored>(Stored) {
      Packet<Stored, kBins> packet;
#pragma unroll
      for (unsigned i = 0; i < kBins; ++i) packet.at[i] = static_cast<Stored>(bins[i]);
      store_once(reinterpret_cast<Packet<Stored, kBins>*>(output) + patch, packet);
    };
    if constexpr (Corrects) {
      store(float{});
    } else if (pass.stores) {
      visit_output(pass.output, store);
    }
  }
};

/// For rows that are a whole number of quads, and factors that divide a quad.
template <class Pixel, unsigned Factor, bool Corrects>
__global__ void __launch_bounds__(kBlockThreads) wide_pass(const ImagePass pass, const Launch launch) {
  const FramePlace place = place_of(launch);
  if (place.skip()) return;
  using Loaded = Patch<Pixel, Factor, Corrects>;
  constexpr unsigned kAtOnce = kPatchesAtOnce<Factor, Corrects>;
  const Pixel* input = launch.input.at<const Pixel>(place);
  std::byte* output = launch.output.at<std::byte>(place);
  const unsigned patches = pass.planes * (pass.rows / Factor) * (pass.columns / kQuad);

  RunningMoments<typename Loaded::Real> moments;
  for (unsigned first = blockIdx.x * kBlockThreads * kAtOnce + threadIdx.x; first < patches;
       first += gridDim.x * kBlockThreads * kAtOnce) {
    Loaded loaded[kAtOnce];
#pragma unroll
    for (unsigned i = 0; i < kAtOnce; ++i)
      loaded[i].load(pass, input, min(first + i * kBlockThreads, patches - 1));
#pragma unroll
    for (unsigned i = 0; i < kAtOnce; ++i) {
      if (first + i * kBlockThreads < patches)
        loaded[i].finish(pass, output, first + i * kBlockThreads, moments);
    }
  }
  if (pass.measures) report_moments(moments.total(), launch, place);
}

/// For any size and factor: sums a strip down its columns, and then across them.
template <class Pixel, bool Corrects>
__global__ void __launch_bounds__(kBlockThreads, Corrects ? 4 : 5)
    general_pass(const ImagePass pass, const Launch launch) {
  const FramePlace place = place_of(launch);
  if (place.skip()) return;
  using Cut = Strips<Pixel, Corrects>;
  const Cut strips(pass);
  __shared__ typename Cut::Sums of_thread[kBlockThreads];
  const auto* of_column = reinterpret_cast<const typename Cut::Sum*>(of_thread);

  RunningMoments<double> moments;
  for (unsigned strip = blockIdx.x; strip < strips.count; strip += gridDim.x) {
    const auto [line, first_bin, bins, plane, corner] = strips.at(pass, strip);
    const Pixel* frame = launch.input.at<const Pixel>(place);
    if (Cut::kIsWide && strip + gridDim.x < strips.count)
      Cut::prefetch(pass, frame, strips.at(pass, strip + gridDim.x));
    const auto sums = Cut::sum_down(pass, frame, plane, corner, bins * pass.factor);
    __syncthreads();
    Cut::put(sums, of_thread);
    __syncthreads();
    for (unsigned bin = threadIdx.x; bin < bins; bin += kBlockThreads) {
      if constexpr (std::is_integral_v<typename Cut::Sum>) {
        // The usual sums need no floating point, whose conversions would outweigh the loads.
        if (!pass.measures && (pass.output == DType::u32 || pass.output == DType::i32)) {
          unsigned sum = 0;
#pragma unroll 1
          for (unsigned column = 0; column < pass.factor; ++column)
            sum += of_column[bin * pass.factor + column];
          launch.output.at<unsigned>(place)[line * pass.output_columns() + first_bin + bin] = sum;
          continue;
        }
      }
      std::conditional_t<std::is_integral_v<typename Cut::Sum>, std::int64_t, double> sum = 0;
#pragma unroll 1
      for (unsigned column = 0; column < pass.factor; ++column) sum += of_column[bin * pass.factor + column];
      const double value = pass.finish_bin(static_cast<double>(sum));
      if (pass.measures) moments.add(value);
      if (!pass.stores) continue;
      visit_output(pass.output, [&]<class Stored>(Stored) {
        launch.output.at<Stored>(place)[line * pass.output_columns() + first_bin + bin] =
            static_cast<Stored>(value);
      });
    }
  }
  if (pass.measures) report_moments(moments.total(), launch, place);
}

struct Candidate {
  const void* function;
  /// As many as it could use.
  unsigned blocks;
};

template <class Pixel, unsigned Factor, bool Corrects>
Candidate wide_kernel(const ImagePass& pass) {
  const unsigned patches = pass.planes * (pass.rows / Factor) * (pass.columns / kQuad);
  return {reinterpret_cast<const void*>(&wide_pass<Pixel, Factor, Corrects>),
          packets_for(patches, kPatchesAtOnce<Factor, Corrects> * kBlockThreads)};
}

template <class Pixel, bool Corrects>
Candidate kernel_for(const ImagePass& pass) {
  // Sensors give no 64-bit pixels, and every wide kernel costs build time.
  if constexpr (sizeof(Pixel) < 8) {
    if (pass.columns % kQuad == 0) {
      if (pass.factor == 1) return wide_kernel<Pixel, 1, Corrects>(pass);
      if (pass.factor == 2) return wide_kernel<Pixel, 2, Corrects>(pass);
      if (pass.factor == 4) return wide_kernel<Pixel, 4, Corrects>(pass);
    }
  }
  return {reinterpret_cast<const void*>(&general_pass<Pixel, Corrects>), Strips<Pixel, Corrects>(pass).count};
}

}  // namespace

GpuKernel choose_kernel(const ImagePass& pass, int multiprocessors) {
  const Candidate kernel = visit_component(pass.input, [&]<class Pixel>(Pixel) {
    return pass.corrects ? kernel_for<Pixel, true>(pass) : kernel_for<Pixel, false>(pass);
  });
  int resident = 0;
  check_cuda(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel.function, kBlockThreads, 0),
             "sizing a kernel");
  // No more blocks than run at once: each then reads a doorbell's descriptor, and reports its Moments, just
  // once.
  return {kernel.function,
          std::min({kernel.blocks, static_cast<unsigned>(resident * multiprocessors), kMaxBlocks})};
}

void run_on_gpu(const GpuKernel& kernel, const ImagePass& pass, const Launch& launch) {
  std::array<void*, 2> arguments{const_cast<ImagePass*>(&pass), const_cast<Launch*>(&launch)};
  check_cuda(cudaLaunchKernel(kernel.function, kernel.blocks, kBlockThreads, arguments.data(), 0,
                              static_cast<cudaStream_t>(launch.stream)),
             "launching an imaging kernel");
}

}  // namespace framewire::imaging
