#include <algorithm>
#include <array>

#include "framewire/launch.h"
#include "pipeline/base/device/cuda/cuda_error.h"
#include "stages/compute/packet.h"
#include "stages/imaging/image_pass.h"
#include "stages/imaging/merge.cuh"
#include "stages/imaging/patch.cuh"
#include "stages/imaging/strips.cuh"

namespace framewire::imaging {
namespace {

__device__ void report_moments(Moments own, const Launch& launch, FramePlace place) {
  if (merge_grid(own, launch.scratch.at<GridScratch<Moments>>(place)))
    *launch.result.at<Moments>(place) = own;
}

template <class Pixel, unsigned Factor, Treatment How>
struct Patch {
  static constexpr bool kChecks = How != Treatment::plain;
  static constexpr bool kCorrects = kIsCorrection<How>;
  /// Sums of photons are exact, as those of any i32 are.
  using Corrected = std::conditional_t<How == Treatment::photons && Factor != 1, double, float>;
  using Real = std::conditional_t<kCorrects, Corrected, Exact<Pixel>>;
  static constexpr unsigned kPixels = Factor * kQuad;
  static constexpr unsigned kBins = kQuad / Factor;

  Packet<Pixel, kQuad> raw[Factor];
  MapQuad dark[Factor];
  MapQuad gain[Factor];
  /// A bit for each pixel that is invalid by its place.
  unsigned by_place = 0;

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
      if constexpr (kCorrects) {
        dark[row] = load_map(pass, pass.dark, quad, 0);
        gain[row] = load_map(pass, pass.gain, quad, 1);
      }
    }
    if constexpr (kChecks) {
      if (!pass.validity.has_places()) return;
#pragma unroll
      for (unsigned row = 0; row < Factor; ++row)
        by_place |= pass.validity.by_place(((plane * pass.rows + row) * quads + first) * kQuad, kQuad)
                    << row * kQuad;
    }
  }

  /// Apart from load(), as these loads wait for the words.
  __device__ void switch_gains(const ImagePass& pass, unsigned patch) {
    const unsigned quads = pass.columns / kQuad;
    const unsigned first = Factor == 1 ? patch : patch / quads * Factor * quads + patch % quads;
#pragma unroll
    for (unsigned i = 0; i < kPixels; ++i) {
      const unsigned row = i / kQuad;
      pass.switch_gain(raw_at(i), (first + row * quads) * kQuad + i % kQuad, dark[row].at[i % kQuad],
                       gain[row].at[i % kQuad]);
    }
  }

  __device__ Pixel raw_at(unsigned i) const { return raw[i / kQuad].at[i % kQuad]; }

  /// With NaN for the invalid.
  __device__ void treat(const ImagePass& pass, Real (&pixels)[kPixels], unsigned& bad) const {
#pragma unroll
    for (unsigned i = 0; i < kPixels; ++i) {
      if constexpr (kCorrects) {
        pixels[i] = correct_as<How>(raw_at(i), dark[i / kQuad].at[i % kQuad], gain[i / kQuad].at[i % kQuad]);
      } else {
        pixels[i] = kChecks && pass.validity.is_outside(raw_at(i)) ? static_cast<Real>(NAN)
                                                                   : static_cast<Real>(raw_at(i));
      }
    }
    if (kChecks && pass.validity.has_exceptions()) {
#pragma unroll
      for (unsigned i = 0; i < kPixels; ++i) {
        if (pass.validity.is_excluded(raw_at(i)) || (by_place >> i & 1U) != 0) pixels[i] = NAN;
      }
    }
    if constexpr (kCorrects) {
#pragma unroll
      for (unsigned i = 0; i < kPixels; ++i) pixels[i] = pass.filled(pixels[i], raw_at(i), bad);
    }
  }

  __device__ static Real mean_of_valid(const ImagePass& pass, const Real (&pixels)[kPixels], unsigned bin) {
    Real sum = 0;
    Real invalid = 0;
#pragma unroll
    for (unsigned i = 0; i < Factor * Factor; ++i) {
      const Real value = pixels[i / Factor * kQuad + bin * Factor + i % Factor];
      invalid += std::isnan(value) ? 1 : 0;
      sum += std::isnan(value) ? 0 : value;
    }
    return pass.finish_bin(sum, invalid);
  }

  __device__ void finish(const ImagePass& pass, std::byte* output, unsigned patch,
                         RunningMoments<Real>& moments, unsigned& bad) const {
    Real pixels[kPixels];
    treat(pass, pixels, bad);
    Real bins[kBins] = {};
#pragma unroll
    for (unsigned i = 0; i < kPixels; ++i) bins[i % kQuad / Factor] += pixels[i];
#pragma unroll
    for (unsigned bin = 0; bin < kBins; ++bin) {
      // A sum with an invalid pixel is NaN as it stands.
      const bool is_partial = kChecks && Factor > 1 && pass.averages && std::isnan(bins[bin]);
      bins[bin] = is_partial ? mean_of_valid(pass, pixels, bin) : pass.finish_bin(bins[bin]);
      if (pass.measures) moments.add(bins[bin]);
    }
    const auto store = [&]<class Stored>(Stored) {
      Packet<Stored, kBins> packet;
#pragma unroll
      for (unsigned i = 0; i < kBins; ++i)
        packet.at[i] = kChecks ? stored_as<Stored>(bins[i]) : static_cast<Stored>(bins[i]);
      store_once(reinterpret_cast<Packet<Stored, kBins>*>(output) + patch, packet);
    };
    if constexpr (kCorrects && How != Treatment::photons) {
      store(float{});
    } else if (pass.stores) {
      visit_output(pass.output, store);
    }
  }
};

/// For rows that are a whole number of quads, and factors that divide a quad.
template <class Pixel, unsigned Factor, Treatment How>
__global__ void __launch_bounds__(kBlockThreads) wide_pass(const ImagePass pass, const Launch launch) {
  const FramePlace place = place_of(launch);
  if (place.skip()) return;
  using Loaded = Patch<Pixel, Factor, How>;
  constexpr unsigned kAtOnce = kPatchesAtOnce<Factor, How>;
  const Pixel* input = launch.input.at<const Pixel>(place);
  std::byte* output = launch.output.at<std::byte>(place);
  const unsigned patches = pass.planes * (pass.rows / Factor) * (pass.columns / kQuad);

  RunningMoments<typename Loaded::Real> moments;
  unsigned bad = Loaded::kCorrects && Factor > 1 ? bad_at_edges<How>(pass, input) : 0;
  for (unsigned first = blockIdx.x * kBlockThreads * kAtOnce + threadIdx.x; first < patches;
       first += gridDim.x * kBlockThreads * kAtOnce) {
    Loaded loaded[kAtOnce];
#pragma unroll
    for (unsigned i = 0; i < kAtOnce; ++i)
      loaded[i].load(pass, input, min(first + i * kBlockThreads, patches - 1));
    if constexpr (kSwitchesGain<How>) {
#pragma unroll
      for (unsigned i = 0; i < kAtOnce; ++i)
        loaded[i].switch_gains(pass, min(first + i * kBlockThreads, patches - 1));
    }
#pragma unroll
    for (unsigned i = 0; i < kAtOnce; ++i) {
      if (first + i * kBlockThreads < patches)
        loaded[i].finish(pass, output, first + i * kBlockThreads, moments, bad);
    }
  }
  if constexpr (Loaded::kCorrects) report_bad_pixels(bad, pass);
  if (pass.measures) report_moments(moments.total(), launch, place);
}

// Turing's multiprocessors hold 1024 threads, and later ones at least 1536.
#if __CUDA_ARCH__ == 750
constexpr unsigned kPlainBlocksEach = 4;
#else
constexpr unsigned kPlainBlocksEach = 5;
#endif

/// For any size and factor: sums a strip down its columns, and then across them.
template <class Pixel, Treatment How>
__global__ void __launch_bounds__(kBlockThreads, How == Treatment::plain ? kPlainBlocksEach : 4)
    general_pass(const ImagePass pass, const Launch launch) {
  const FramePlace place = place_of(launch);
  if (place.skip()) return;
  using Cut = Strips<Pixel, How>;
  const Cut strips(pass);
  __shared__ typename Cut::Shared columns;
  const Pixel* frame = launch.input.at<const Pixel>(place);

  RunningMoments<double> moments;
  unsigned bad = Cut::kCorrects ? bad_at_edges<How>(pass, frame) : 0;
  for (unsigned strip = blockIdx.x; strip < strips.count; strip += gridDim.x) {
    const auto [line, first_bin, bins, plane, corner] = strips.at(pass, strip);
    if (Cut::kIsWide && strip + gridDim.x < strips.count)
      Cut::prefetch(pass, frame, strips.at(pass, strip + gridDim.x));
    const auto sums = Cut::sum_down(pass, frame, plane, corner, bins * pass.factor, bad);
    __syncthreads();
    columns.put(sums, Cut::counts_invalid(pass));
    __syncthreads();
    for (unsigned bin = threadIdx.x; bin < bins; bin += kBlockThreads) {
      const unsigned invalid =
          Cut::counts_invalid(pass) ? columns.invalid_in(bin * pass.factor, pass.factor) : 0;
      if constexpr (std::is_integral_v<typename Cut::Sum>) {
        // The usual sums need no floating point, whose conversions would outweigh the loads.
        if (invalid == 0 && !pass.measures && (pass.output == DType::u32 || pass.output == DType::i32)) {
          unsigned sum = 0;
#pragma unroll 1
          for (unsigned column = 0; column < pass.factor; ++column)
            sum += columns.sum_of(bin * pass.factor + column);
          launch.output.at<unsigned>(place)[line * pass.output_columns() + first_bin + bin] = sum;
          continue;
        }
      }
      std::conditional_t<std::is_integral_v<typename Cut::Sum>, std::int64_t, double> sum = 0;
#pragma unroll 1
      for (unsigned column = 0; column < pass.factor; ++column)
        sum += columns.sum_of(bin * pass.factor + column);
      const double value = pass.finish_bin<double>(sum, invalid);
      if (pass.measures) moments.add(value);
      if (!pass.stores) continue;
      visit_output(pass.output, [&]<class Stored>(Stored) {
        launch.output.at<Stored>(place)[line * pass.output_columns() + first_bin + bin] =
            stored_as<Stored>(value);
      });
    }
  }
  if constexpr (Cut::kCorrects) report_bad_pixels(bad, pass);
  if (pass.measures) report_moments(moments.total(), launch, place);
}

struct Candidate {
  const void* function;
  /// As many as it could use.
  unsigned blocks;
};

template <class Pixel, unsigned Factor, Treatment How>
Candidate wide_kernel(const ImagePass& pass) {
  const unsigned patches = pass.planes * (pass.rows / Factor) * (pass.columns / kQuad);
  return {reinterpret_cast<const void*>(&wide_pass<Pixel, Factor, How>),
          packets_for(patches, kPatchesAtOnce<Factor, How> * kBlockThreads)};
}

template <class Pixel, Treatment How>
Candidate kernel_for(const ImagePass& pass) {
  // Sensors give no 64-bit pixels, and every wide kernel costs build time.
  if constexpr (sizeof(Pixel) < 8) {
    if (pass.columns % kQuad == 0) {
      if (pass.factor == 1) return wide_kernel<Pixel, 1, How>(pass);
      if (pass.factor == 2) return wide_kernel<Pixel, 2, How>(pass);
      if (pass.factor == 4) return wide_kernel<Pixel, 4, How>(pass);
    }
  }
  return {reinterpret_cast<const void*>(&general_pass<Pixel, How>), Strips<Pixel, How>(pass).count};
}

}  // namespace

GpuKernel choose_kernel(const ImagePass& pass, int multiprocessors) {
  const Candidate kernel = visit_component(pass.input, [&]<class Pixel>(Pixel) {
    if constexpr (std::is_same_v<Pixel, std::uint16_t>) {
      if (pass.counts_photons) return kernel_for<Pixel, Treatment::photons>(pass);
      if (pass.switched != nullptr) return kernel_for<Pixel, Treatment::energy>(pass);
    }
    if (pass.corrects) return kernel_for<Pixel, Treatment::corrected>(pass);
    return pass.checks ? kernel_for<Pixel, Treatment::checked>(pass)
                       : kernel_for<Pixel, Treatment::plain>(pass);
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
