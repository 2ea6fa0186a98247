// One pass over a frame that corrects, bins and measures it, or does any of those. CUDA code includes this.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "framewire/dtype.h"
#include "framewire/launch.h"
#include "stages/imaging/pixel_math.h"

namespace framewire::imaging {

struct ImagePass {
  DType input = DType::u16;
  std::uint32_t planes = 1;
  std::uint32_t rows = 1;
  std::uint32_t columns = 1;

  /// Whether pixels may be invalid, or become so. Else `validity` is not read.
  bool checks = false;
  Validity validity;

  bool corrects = false;
  /// One plane each, where the pass runs; null for a dark of 0 or a gain of 1.
  const float* dark = nullptr;
  const float* gain = nullptr;
  /// For a JUNGFRAU's words, in one plane: `dark` and `gain` are then G0's, and these are G1's and after them
  /// G2's. Few pixels switch, so each is read only for a word that needs it.
  const DarkAndGain* switched = nullptr;
  /// Whether those give whole photons.
  bool counts_photons = false;
  /// On a GPU, how much of each map is to stay in the cache from one frame to the next.
  std::uint32_t cached_map_pixels = 0;
  float fill = NAN;
  BadPixelCounters bad_pixels;

  std::uint32_t factor = 1;
  bool averages = false;
  /// 1 for sums.
  double bin_scale = 1;

  bool stores = false;
  DType output = DType::u16;
  /// Whether it leaves the output's Moments as its result.
  bool measures = false;

  FRAMEWIRE_ANY_DEVICE std::uint32_t output_rows() const { return rows / factor; }
  FRAMEWIRE_ANY_DEVICE std::uint32_t output_columns() const { return columns / factor; }

  /// `corrected`, or `fill` if that is NaN or `raw` is outside the valid range. Then it counts in `bad`.
  template <class Pixel>
  FRAMEWIRE_ANY_DEVICE float filled(float corrected, Pixel raw, unsigned& bad) const {
    const bool is_bad =
        (static_cast<int>(std::isnan(corrected)) | static_cast<int>(validity.is_outside(raw))) != 0;
    bad += is_bad ? 1 : 0;
    return is_bad ? fill : corrected;
  }

  /// Replaces G0's values for the pixel `at` with those of the gain that its word has.
  FRAMEWIRE_ANY_DEVICE void switch_gain(std::uint16_t word, std::size_t at, float& its_dark,
                                        float& its_gain) const {
    if (!has_switched(word)) return;
    const DarkAndGain own = switched[(gain_of(word) - 1) * rows * columns + at];
    its_dark = own.dark;
    its_gain = own.gain;
  }

  /// Of the pixels that are in no bin, counts the bad among those from `first` on, `step` apart.
  template <Treatment How, class Pixel>
  FRAMEWIRE_ANY_DEVICE unsigned bad_at_edges(const Pixel* frame, unsigned first, unsigned step) const {
    const unsigned right = columns % factor;
    const unsigned beside = output_rows() * factor * right;
    const unsigned each_plane = beside + rows % factor * columns;
    unsigned bad = 0;
    for (unsigned i = first; i < planes * each_plane; i += step) {
      const unsigned n = i % each_plane;
      const unsigned at =
          n < beside ? (n / right + 1) * columns - 1 - n % right : rows * columns - 1 - (n - beside);
      const unsigned place = i / each_plane * rows * columns + at;
      float its_dark = dark != nullptr ? dark[at] : 0;
      float its_gain = gain != nullptr ? gain[at] : 1;
      if constexpr (kSwitchesGain<How>) switch_gain(frame[place], at, its_dark, its_gain);
      const float value = correct_as<How>(frame[place], its_dark, its_gain);
      bad += std::isnan(value) || validity.is_invalid(frame[place], place) ? 1 : 0;
    }
    return bad;
  }

  /// A bin's value as it is stored, from the sum of its valid pixels and the number of the others.
  template <class Real>
  FRAMEWIRE_ANY_DEVICE Real finish_bin(Real sum, Real invalid = 0) const {
    Real value = sum * static_cast<Real>(bin_scale);
    if (invalid != 0)
      value = averages ? sum / (static_cast<Real>(factor * factor) - invalid) : static_cast<Real>(NAN);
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
  /// Null unless the pass takes frames together. It has the same blocks.
  const void* for_batches = nullptr;
};

/// For the calling thread's device.
GpuKernel choose_kernel(const ImagePass& pass, int multiprocessors);
void run_on_gpu(const GpuKernel& kernel, const ImagePass& pass, const Launch& launch);

inline constexpr unsigned kMostTogether = 8;

/// How many frames one kernel can take, which then reads the maps once for them all. Their pixels are in
/// registers, so larger ones and larger bins leave room for fewer.
constexpr unsigned frames_together(std::size_t pixel_bytes, unsigned factor) {
  if (pixel_bytes > 4 || 4 % factor != 0) return 1;
  return std::min<unsigned>(kMostTogether, 32 / (std::max<std::size_t>(pixel_bytes, 2) * factor));
}

/// For a pass that corrects rows of a multiple of four pixels, and for which that is over 1.
const void* load_batch_kernel(const ImagePass& pass);
/// For up to so many launches with one Validity, which `excludes` nothing. Each gets the bits that it would
/// alone.
void run_together_on_gpu(const GpuKernel& kernel, const ImagePass& pass, std::span<const Launch> launches);

}  // namespace framewire::imaging
