// One pass over a frame that corrects, bins and measures it, or does any of those. CUDA code includes this.
#pragma once

#include <cstddef>
#include <cstdint>

#include "pipeline/frame/dtype.h"
#include "pipeline/step/launch.h"
#include "stages/imaging/pixel_math.h"

namespace framewire::imaging {

struct ImagePass {
  DType input = DType::u16;
  std::uint32_t planes = 1;
  std::uint32_t rows = 1;
  std::uint32_t columns = 1;

  bool corrects = false;
  /// One plane each, where the pass runs; null for a dark of 0 or a gain of 1.
  const float* dark = nullptr;
  const float* gain = nullptr;
  /// On a GPU, how much of each map is to stay in the cache from one frame to the next.
  std::uint32_t cached_map_pixels = 0;
  /// No float lies between this and the level that the user gave.
  float saturation_f32 = NAN;
  double saturation = NAN;
  float fill = 0;

  std::uint32_t factor = 1;
  /// 1 for sums.
  double bin_scale = 1;

  bool stores = false;
  DType output = DType::u16;
  /// Whether it leaves the output's Moments as its result.
  bool measures = false;

  FRAMEWIRE_ANY_DEVICE std::uint32_t output_rows() const { return rows / factor; }
  FRAMEWIRE_ANY_DEVICE std::uint32_t output_columns() const { return columns / factor; }

  template <class Real>
  FRAMEWIRE_ANY_DEVICE Real saturation_as() const {
    return std::is_same_v<Real, float> ? static_cast<Real>(saturation_f32) : static_cast<Real>(saturation);
  }

  /// A bin's value from its sum, as it is stored.
  template <class Real>
  FRAMEWIRE_ANY_DEVICE Real finish_bin(Real sum) const {
    const Real value = sum * static_cast<Real>(bin_scale);
    return output == DType::f32 ? static_cast<Real>(static_cast<float>(value)) : value;
  }
};

/// Calls `visit` with a value of the type of a stored pixel: f32, or an integer that sums can have.
template <class Visit>
FRAMEWIRE_ANY_DEVICE inline void visit_output(DType output, Visit visit) {
  if (output == DType::f32) return visit(float{});
  if (output == DType::u32) return visit(std::uint32_t{});
  if (output == DType::i32) return visit(std::int32_t{});
  if (output == DType::u16) return visit(std::uint16_t{});
  if (output == DType::i16) return visit(std::int16_t{});
  if (output == DType::u64) return visit(std::uint64_t{});
  return visit(std::int64_t{});
}

void run_on_cpu(const ImagePass& pass, const Launch& launch);

/// The most blocks that a kernel uses, and where they gather their totals. The count comes first, so that
/// kernels with different totals can take turns with one scratch.
inline constexpr unsigned kMaxBlocks = 2048;
template <class Total>
struct GridScratch {
  unsigned blocks_done = 0;
  Total partial[kMaxBlocks];  // NOLINT(*-avoid-c-arrays): std::array has no device functions
};

/// A kernel chosen and sized for one pass.
struct GpuKernel {
  const void* function = nullptr;
  unsigned blocks = 0;
};

/// For the calling thread's device.
GpuKernel choose_kernel(const ImagePass& pass, int multiprocessors);
void run_on_gpu(const GpuKernel& kernel, const ImagePass& pass, const Launch& launch);

}  // namespace framewire::imaging
