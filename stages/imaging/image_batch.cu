// An ImagePass over several frames, which reads the maps once. Each thread has the patches that it has in
// wide_pass, and totals are merged in the same order, so a frame's sums do not depend on its company.
#include <array>

#include "pipeline/base/device/cuda/cuda_error.h"
#include "stages/imaging/patch.cuh"

namespace framewire::imaging {
namespace {

template <class Pixel, unsigned Factor>
constexpr unsigned kFramesTogether = frames_together(sizeof(Pixel), Factor);

struct Batch {
  unsigned frames = 0;
  /// The range of valid values, if floats hold them.
  float lowest = 0;
  float highest = 0;
  const std::byte* inputs[kMostTogether];
  std::byte* outputs[kMostTogether];
  GridScratch<Moments>* scratches[kMostTogether];
  Moments* results[kMostTogether];
};

/// Gives what RunningMoments<float> does, in fewer registers and without a branch.
class LeanMoments {
 public:
  __device__ void add(float value) {
    if (count_ == 0) pivot_ = std::isfinite(value) ? value : 0;
    const bool counts = !std::isnan(value);
    count_ += counts ? 1 : 0;
    min_ = std::fmin(min_, value);
    max_ = std::fmax(max_, value);
    const double offset = static_cast<double>(counts ? value : pivot_) - static_cast<double>(pivot_);
    sum_ += offset;
    squares_ = multiply_add(offset, offset, squares_);
  }

  __device__ Moments total() const {
    return {static_cast<double>(count_), pivot_, sum_, squares_, min_, max_};
  }

 private:
  unsigned count_ = 0;
  float pivot_ = 0;
  float min_ = INFINITY;
  float max_ = -INFINITY;
  double sum_ = 0;
  double squares_ = 0;
};

/// A patch's place and maps, which serve every frame.
template <class Pixel, unsigned Factor>
class SharedPatch {
 public:
  using Raw = Packet<Packet<Pixel, kQuad>, Factor>;
  using Bins = Packet<float, kQuad / Factor>;

  __device__ SharedPatch(const ImagePass& pass, unsigned patch) : quads_(pass.columns / kQuad) {
    const unsigned output_row = patch / quads_;
    const unsigned plane = pass.planes == 1 ? 0 : output_row / (pass.rows / Factor);
    const unsigned in_plane = (output_row - plane * (pass.rows / Factor)) * Factor * quads_ + patch % quads_;
    first_ = plane * pass.rows * quads_ + in_plane;
#pragma unroll
    for (unsigned row = 0; row < Factor; ++row) {
      dark_[row] = load_map(pass, pass.dark, in_plane + row * quads_, 0);
      gain_[row] = load_map(pass, pass.gain, in_plane + row * quads_, 1);
    }
  }

  __device__ Raw load(const std::byte* frame) const {
    Raw raw;
#pragma unroll
    for (unsigned row = 0; row < Factor; ++row)
      raw.at[row] = load_packet<Pixel, kQuad>(frame, first_ + row * quads_);
    return raw;
  }

  /// What is invalid by its place becomes bad by its gain, so that no frame has to look again.
  __device__ void mark_places(const Validity& validity) {
    if (!validity.has_places()) return;
#pragma unroll
    for (unsigned row = 0; row < Factor; ++row) {
      const unsigned invalid = validity.by_place((first_ + row * quads_) * kQuad, kQuad);
#pragma unroll
      for (unsigned i = 0; i < kQuad; ++i) {
        if ((invalid >> i & 1U) != 0) gain_[row].at[i] = NAN;
      }
    }
  }

  template <bool Averages>
  __device__ Bins bins_of(const ImagePass& pass, const Batch& batch, const Raw& raw, unsigned& bad) const {
    Bins bins;
#pragma unroll
    for (unsigned bin = 0; bin < kQuad / Factor; ++bin) {
      float sum = 0;
      float valid = 0;
#pragma unroll
      for (unsigned i = 0; i < Factor * Factor; ++i) {
        const float value = pixel(pass, batch, raw, i / Factor, bin * Factor + i % Factor, bad);
        if (Averages && std::isnan(value)) continue;
        sum += value;
        ++valid;
      }
      // Where all are valid that is a power of two, and so the same as a product with bin_scale.
      bins.at[bin] = Averages ? sum / valid : sum;
    }
    return bins;
  }

 private:
  __device__ float pixel(const ImagePass& pass, const Batch& batch, const Raw& raw, unsigned row,
                         unsigned column, unsigned& bad) const {
    const Pixel given = raw.at[row].at[column];
    float value = correct_pixel(given, dark_[row].at[column], gain_[row].at[column]);
    if constexpr (std::is_same_v<Exact<Pixel>, float>) {
      // ImagePass::filled(), for which the compiler takes half as many instructions again.
      asm("{ .reg .pred p;"
          "  setp.ltu.f32 p, %2, %3;"
          "  setp.gtu.or.f32 p, %2, %4, p;"
          "  setp.nan.or.f32 p, %0, %0, p;"
          "  @p mov.f32 %0, %5;"
          "  @p add.u32 %1, %1, 1; }"
          : "+f"(value), "+r"(bad)
          : "f"(static_cast<float>(given)), "f"(batch.lowest), "f"(batch.highest), "f"(pass.fill));
      return value;
    } else {
      return pass.filled(value, given, bad);
    }
  }

  unsigned quads_;
  unsigned first_;
  MapQuad dark_[Factor];
  MapQuad gain_[Factor];
};

/// merge_lanes() for `Count` frames at once. Pairs of lanes share them out, so that each step has half as
/// many to merge. Lane `i * kWarp / Count` gets the total of frame `i`.
template <unsigned Count>
__device__ Moments merge_frames(const Moments (&own)[Count], unsigned distance = kWarp / 2) {
  if constexpr (Count == 1) {
    return merge_lanes(own[0], 2 * distance);
  } else {
    const bool is_upper = (threadIdx.x & distance) != 0;
    Moments kept[Count / 2];
#pragma unroll
    for (unsigned i = 0; i < Count / 2; ++i) {
      constexpr unsigned kWords = sizeof(Moments) / sizeof(double);
      double lower[kWords];
      double upper[kWords];
      memcpy(lower, &own[i], sizeof lower);
      memcpy(upper, &own[i + Count / 2], sizeof upper);
#pragma unroll
      for (unsigned word = 0; word < kWords; ++word) {
        const double taken = __shfl_xor_sync(~0U, is_upper ? +lower[word] : +upper[word], distance);
        if (is_upper) {
          lower[word] = taken;
        } else {
          upper[word] = taken;
        }
      }
      Moments other;
      memcpy(&kept[i], lower, sizeof lower);
      memcpy(&other, upper, sizeof upper);
      kept[i].merge(other);
    }
    return merge_frames(kept, distance / 2);
  }
}

/// merge_block() for every frame, into its scratch.
template <unsigned Frames>
__device__ void leave_partials(const LeanMoments (&moments)[Frames], const Batch& batch) {
  __shared__ double storage[Frames * kWarps * sizeof(Moments) / sizeof(double)];
  auto* of_warp = reinterpret_cast<Moments*>(storage);
  Moments totals[Frames];
#pragma unroll
  for (unsigned i = 0; i < Frames; ++i) totals[i] = moments[i].total();
  const Moments total = merge_frames(totals);
  constexpr unsigned kLanesEach = kWarp / Frames;
  if (threadIdx.x % kLanesEach == 0)
    of_warp[threadIdx.x % kWarp / kLanesEach * kWarps + threadIdx.x / kWarp] = total;
  __syncthreads();
  const unsigned frame = threadIdx.x / kWarp;
  if (frame >= batch.frames) return;
  const Moments all = merge_lanes(of_warp[frame * kWarps + threadIdx.x % kWarps], kWarps);
  if (threadIdx.x % kWarp == 0) batch.scratches[frame]->partial[blockIdx.x] = all;
}

template <class Pixel, unsigned Factor, bool Averages>
__global__ void __launch_bounds__(kBlockThreads, 2)
    batch_pass(const ImagePass pass, const __grid_constant__ Batch batch) {
  using Shared = SharedPatch<Pixel, Factor>;
  constexpr unsigned kFrames = kFramesTogether<Pixel, Factor>;
  constexpr unsigned kRun = kPatchesAtOnce<Factor, Treatment::corrected>;
  const unsigned patches = pass.planes * (pass.rows / Factor) * (pass.columns / kQuad);

  LeanMoments moments[kFrames];
  unsigned bad = 0;
#pragma unroll 1
  for (unsigned frame = 0; Factor > 1 && frame < batch.frames; ++frame)
    bad += bad_at_edges<Treatment::corrected>(pass, reinterpret_cast<const Pixel*>(batch.inputs[frame]));
#pragma unroll 1
  for (unsigned turn = 0;; ++turn) {
    const unsigned patch =
        ((turn / kRun * gridDim.x + blockIdx.x) * kRun + turn % kRun) * kBlockThreads + threadIdx.x;
    if (patch >= patches) break;
    Shared shared(pass, patch);
    typename Shared::Raw raws[kFrames];
#pragma unroll
    for (unsigned frame = 0; frame < kFrames; ++frame) {
      if (frame < batch.frames) raws[frame] = shared.load(batch.inputs[frame]);
    }
    shared.mark_places(pass.validity);
#pragma unroll
    for (unsigned frame = 0; frame < kFrames; ++frame) {
      if (frame >= batch.frames) break;
      const auto bins = shared.template bins_of<Averages>(pass, batch, raws[frame], bad);
      store_packet(batch.outputs[frame], patch, bins);
      // Even if nobody wants them, as a branch here costs more than they do.
#pragma unroll
      for (const float bin : bins.at) moments[frame].add(bin);
    }
  }
  report_bad_pixels(bad, pass);
  if (pass.measures) leave_partials(moments, batch);
}

/// A block for each frame. In batch_pass, the last block would have to merge them one after another.
__global__ void __launch_bounds__(kBlockThreads)
    merge_batch(const __grid_constant__ Batch batch, unsigned blocks) {
  const GridScratch<Moments>* scratch = batch.scratches[blockIdx.x];
  const Moments total = blocks > 1 ? merge_partials(scratch, blocks) : scratch->partial[0];
  if (threadIdx.x == 0) *batch.results[blockIdx.x] = total;
}

template <class Pixel>
auto kernel_for(const ImagePass& pass) {
  if (pass.factor == 1) return batch_pass<Pixel, 1, false>;
  if (pass.factor == 2) return pass.averages ? batch_pass<Pixel, 2, true> : batch_pass<Pixel, 2, false>;
  return pass.averages ? batch_pass<Pixel, 4, true> : batch_pass<Pixel, 4, false>;
}

}  // namespace

const void* load_batch_kernel(const ImagePass& pass) {
  const void* kernel = visit_component(pass.input, [&]<class Pixel>(Pixel) -> const void* {
    if constexpr (sizeof(Pixel) < 8) {
      return reinterpret_cast<const void*>(kernel_for<Pixel>(pass));
    } else {
      return nullptr;
    }
  });
  // Else the first batch would load them, just when the GPU has fallen behind.
  cudaFuncAttributes attributes;
  check_cuda(cudaFuncGetAttributes(&attributes, kernel), "loading a kernel");
  check_cuda(cudaFuncGetAttributes(&attributes, merge_batch), "loading a kernel");
  return kernel;
}

void run_together_on_gpu(const GpuKernel& kernel, const ImagePass& pass, std::span<const Launch> launches) {
  Batch batch{};
  visit_component(pass.input, [&]<class Pixel>(Pixel) {
    batch.lowest = static_cast<float>(pass.validity.lowest.as<Pixel>());
    batch.highest = static_cast<float>(pass.validity.highest.as<Pixel>());
  });
  for (const Launch& launch : launches) {
    const FramePlace place = launch.frame.place;
    batch.inputs[batch.frames] = launch.input.at<std::byte>(place);
    batch.outputs[batch.frames] = launch.output.at<std::byte>(place);
    batch.scratches[batch.frames] = launch.scratch.at<GridScratch<Moments>>(place);
    batch.results[batch.frames++] = launch.result.at<Moments>(place);
  }
  const auto stream = static_cast<cudaStream_t>(launches.front().stream);
  std::array<void*, 2> arguments{const_cast<ImagePass*>(&pass), &batch};
  check_cuda(cudaLaunchKernel(kernel.for_batches, kernel.blocks, kBlockThreads, arguments.data(), 0, stream),
             "launching an imaging kernel");
  if (!pass.measures) return;
  merge_batch<<<batch.frames, kBlockThreads, 0, stream>>>(batch, kernel.blocks);
  check_cuda(cudaGetLastError(), "launching an imaging kernel");
}

}  // namespace framewire::imaging
