#include <algorithm>
#include <array>

#include "pipeline/device/cuda/cuda_error.h"
#include "pipeline/step/launch.cuh"
#include "stages/imaging/image_pass.h"
#include "stages/imaging/moments.cuh"

namespace framewire::imaging {
namespace {

/// Neighbouring values that move in one instruction.
template <class T, unsigned Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Packet {
  T at[Count];
};

template <std::size_t Bytes>
using Word = std::conditional_t<
    Bytes == 16, uint4,
    std::conditional_t<Bytes == 8, uint2, std::conditional_t<Bytes == 4, unsigned, unsigned short>>>;

/// For what will not be read again before the cache has turned over, so that it does not push out what will.
template <class T>
__device__ T load_once(const T* address) {
  const Word<sizeof(T)> word = __ldcs(reinterpret_cast<const Word<sizeof(T)>*>(address));
  T value;
  memcpy(&value, &word, sizeof value);
  return value;
}

template <class T>
__device__ void store_once(T* address, const T& value) {
  if constexpr (sizeof(T) <= 16) {
    Word<sizeof(T)> word;
    memcpy(&word, &value, sizeof value);
    __stcs(reinterpret_cast<Word<sizeof(T)>*>(address), word);
  } else {
    *address = value;
  }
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
                         ThreadMoments<Real>& moments) const {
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

  ThreadMoments<typename Loaded::Real> moments;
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
  if (pass.measures)
    merge_grid(moments.total(), launch.scratch.at<GpuScratch>(place), launch.result.at<Moments>(place));
}

/// For any size and factor: a thread a bin.
template <class Pixel>
__global__ void __launch_bounds__(kBlockThreads) general_pass(const ImagePass pass, const Launch launch) {
  const FramePlace place = place_of(launch);
  if (place.skip()) return;
  const Pixel* input = launch.input.at<const Pixel>(place);
  const unsigned bins_per_plane = pass.output_rows() * pass.output_columns();

  ThreadMoments<double> moments;
  for (unsigned bin = blockIdx.x * kBlockThreads + threadIdx.x; bin < pass.planes * bins_per_plane;
       bin += gridDim.x * kBlockThreads) {
    const Pixel* plane = input + bin / bins_per_plane * pass.rows * pass.columns;
    const unsigned in_plane = bin % bins_per_plane;
    const unsigned corner =
        (in_plane / pass.output_columns() * pass.columns + in_plane % pass.output_columns()) * pass.factor;
    double sum = 0;
    for (unsigned row = 0; row < pass.factor; ++row) {
      for (unsigned at = corner + row * pass.columns, end = at + pass.factor; at < end; ++at) {
        const auto raw = static_cast<Exact<Pixel>>(plane[at]);
        sum += !pass.corrects ? raw
                              : correct_pixel(raw, pass.dark != nullptr ? pass.dark[at] : 0,
                                              pass.gain != nullptr ? pass.gain[at] : 1,
                                              pass.saturation_as<Exact<Pixel>>(), pass.fill);
      }
    }
    const double value = pass.finish_bin(sum);
    if (pass.measures) moments.add(value);
    if (pass.stores) {
      visit_output(pass.output, [&]<class Stored>(Stored) {
        launch.output.at<Stored>(place)[bin] = static_cast<Stored>(value);
      });
    }
  }
  if (pass.measures)
    merge_grid(moments.total(), launch.scratch.at<GpuScratch>(place), launch.result.at<Moments>(place));
}

struct Candidate {
  const void* function;
  unsigned bins_per_thread;
};

template <class Pixel, unsigned Factor>
Candidate wide_kernel(bool corrects) {
  if (corrects)
    return {reinterpret_cast<const void*>(&wide_pass<Pixel, Factor, true>),
            kPatchesAtOnce<Factor, true> * kQuad / Factor};
  return {reinterpret_cast<const void*>(&wide_pass<Pixel, Factor, false>),
          kPatchesAtOnce<Factor, false> * kQuad / Factor};
}

template <class Pixel>
Candidate kernel_for(const ImagePass& pass) {
  // Sensors give no 64-bit pixels, and every wide kernel costs build time.
  if constexpr (sizeof(Pixel) < 8) {
    if (pass.columns % kQuad == 0) {
      if (pass.factor == 1) return wide_kernel<Pixel, 1>(pass.corrects);
      if (pass.factor == 2) return wide_kernel<Pixel, 2>(pass.corrects);
      if (pass.factor == 4) return wide_kernel<Pixel, 4>(pass.corrects);
    }
  }
  return {reinterpret_cast<const void*>(&general_pass<Pixel>), 1};
}

}  // namespace

GpuKernel choose_kernel(const ImagePass& pass, int multiprocessors) {
  const Candidate kernel =
      visit_component(pass.input, [&]<class Pixel>(Pixel) { return kernel_for<Pixel>(pass); });
  int resident = 0;
  check_cuda(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel.function, kBlockThreads, 0),
             "sizing a kernel");
  // No more blocks than run at once: each then reads a doorbell's descriptor, and reports its Moments, just
  // once.
  const unsigned bins_per_block = kernel.bins_per_thread * kBlockThreads;
  const unsigned needed =
      (pass.planes * pass.output_rows() * pass.output_columns() + bins_per_block - 1) / bins_per_block;
  return {kernel.function, std::min({needed, static_cast<unsigned>(resident * multiprocessors), kMaxBlocks})};
}

void run_on_gpu(const GpuKernel& kernel, const ImagePass& pass, const Launch& launch) {
  std::array<void*, 2> arguments{const_cast<ImagePass*>(&pass), const_cast<Launch*>(&launch)};
  check_cuda(cudaLaunchKernel(kernel.function, kernel.blocks, kBlockThreads, arguments.data(), 0,
                              static_cast<cudaStream_t>(launch.stream)),
             "launching an imaging kernel");
}

}  // namespace framewire::imaging
