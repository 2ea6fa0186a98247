#include <algorithm>
#include <array>

#include "pipeline/core/parallel.h"
#include "stages/imaging/image_pass.h"

// One build serves every x86 processor at the width of its own vectors.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__) && \
    !defined(__SANITIZE_THREAD__)
#define FRAMEWIRE_VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define FRAMEWIRE_VECTORISED
#endif

namespace framewire::imaging {
namespace {

/// A tile is up to this many input columns of one output row. Its sums stay in the first-level cache.
constexpr std::size_t kTileColumns = 2048;
constexpr std::size_t kPixelsPerTask = 1 << 17;
constexpr std::size_t kMaxTasks = 256;
/// Up to here, sums in f32 lose nothing that matters.
constexpr std::uint32_t kLargestSingleFactor = 4;

template <class Value>
constexpr std::array<Value, kTileColumns> filled_tile(Value value) {
  std::array<Value, kTileColumns> tile{};
  tile.fill(value);
  return tile;
}
constexpr auto kNoDark = filled_tile(0.0F);
constexpr auto kNoGain = filled_tile(1.0F);

template <class Pixel, class Real>
FRAMEWIRE_VECTORISED void add_row(Real* __restrict sums, const Pixel* __restrict raw, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) sums[i] += static_cast<Real>(raw[i]);
}

template <class Pixel, class Real>
FRAMEWIRE_VECTORISED void add_corrected_row(Real* __restrict sums, const Pixel* __restrict raw,
                                            const float* __restrict dark, const float* __restrict gain,
                                            std::size_t count, const ImagePass& pass) {
  const auto saturation = pass.saturation_as<Exact<Pixel>>();
  const float fill = pass.fill;
  for (std::size_t i = 0; i < count; ++i) {
    sums[i] += correct_pixel(static_cast<Exact<Pixel>>(raw[i]), dark[i], gain[i], saturation, fill);
  }
}

/// With a `Factor` of 0, the pass's own.
template <std::size_t Factor, class Real>
FRAMEWIRE_VECTORISED void add_columns(Real* __restrict bins, const Real* __restrict sums, std::size_t count,
                                      const ImagePass pass) {
  const std::size_t factor = Factor != 0 ? Factor : pass.factor;
  for (std::size_t i = 0; i < count; ++i) {
    Real sum = sums[i * factor];
    for (std::size_t column = 1; column < factor; ++column) sum += sums[i * factor + column];
    bins[i] = pass.finish_bin(sum);
  }
}

template <class Real, class Stored>
FRAMEWIRE_VECTORISED void store(Stored* __restrict output, const Real* __restrict bins, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) output[i] = static_cast<Stored>(bins[i]);
}

template <class Real>
FRAMEWIRE_VECTORISED Moments measure(const Real* values, std::size_t count) {
  const Real* first = std::find_if(values, values + count, [](Real value) { return !std::isnan(value); });
  if (first == values + count) return {};
  const double pivot = Moments::pivot_for(*first);
  const Real stand_in = *first;
  double sum = 0;
  double squares = 0;
  Real valid = 0;
  Real low = stand_in;
  Real high = stand_in;
#pragma omp simd reduction(+ : sum, squares, valid) reduction(min : low) reduction(max : high)
  for (std::size_t i = 0; i < count; ++i) {
    const bool missing = std::isnan(values[i]);
    const Real value = missing ? stand_in : values[i];
    const double offset = static_cast<double>(value) - pivot;
    sum += offset;
    squares += offset * offset;
    valid += missing ? 0 : 1;
    low = value < low ? value : low;
    high = value > high ? value : high;
  }
  return {valid, pivot, sum, squares, low, high};
}

template <class Pixel, class Real>
class TileWorker {
 public:
  TileWorker(const ImagePass& pass, const Launch& launch)
      : pass_(pass),
        input_(launch.input.at<const Pixel>(launch.frame.place)),
        output_(launch.output.at<std::byte>(launch.frame.place)),
        bins_per_tile_(kTileColumns / pass.factor),
        tiles_per_row_((pass.output_columns() + bins_per_tile_ - 1) / bins_per_tile_) {}

  std::size_t tiles() const { return std::size_t{pass_.planes} * pass_.output_rows() * tiles_per_row_; }

  Moments run(std::size_t tile) const {
    const std::size_t output_row = tile / tiles_per_row_;
    const std::size_t first_bin = tile % tiles_per_row_ * bins_per_tile_;
    const std::size_t count = std::min(bins_per_tile_, pass_.output_columns() - first_bin);
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only the part in use is worth clearing
    alignas(64) std::array<Real, kTileColumns> sums, bins;  // NOLINT(readability-isolate-declaration)
    add_rows(sums.data(), output_row, first_bin * pass_.factor, count * pass_.factor);
    if (pass_.factor == 1) {
      add_columns<1>(bins.data(), sums.data(), count, pass_);
    } else if (pass_.factor == 2) {
      add_columns<2>(bins.data(), sums.data(), count, pass_);
    } else {
      add_columns<0>(bins.data(), sums.data(), count, pass_);
    }
    if (pass_.stores) {
      visit_output(pass_.output, [&]<class Stored>(Stored) {
        store(reinterpret_cast<Stored*>(output_) + output_row * pass_.output_columns() + first_bin,
              bins.data(), count);
      });
    }
    return pass_.measures ? measure(bins.data(), count) : Moments{};
  }

 private:
  void add_rows(Real* sums, std::size_t output_row, std::size_t first_column, std::size_t count) const {
    const Pixel* plane = input_ + output_row / pass_.output_rows() * pass_.rows * pass_.columns;
    std::size_t at = output_row % pass_.output_rows() * pass_.factor * pass_.columns + first_column;
    std::fill_n(sums, count, Real{0});
    for (std::uint32_t row = 0; row < pass_.factor; ++row, at += pass_.columns) {
      if (pass_.corrects) {
        add_corrected_row(sums, plane + at, pass_.dark != nullptr ? pass_.dark + at : kNoDark.data(),
                          pass_.gain != nullptr ? pass_.gain + at : kNoGain.data(), count, pass_);
      } else {
        add_row(sums, plane + at, count);
      }
    }
  }

  const ImagePass& pass_;
  const Pixel* input_;
  std::byte* output_;
  std::size_t bins_per_tile_;
  std::size_t tiles_per_row_;
};

template <class Pixel, class Real>
void run_tiles(const ImagePass& pass, const Launch& launch) {
  const TileWorker<Pixel, Real> worker(pass, launch);
  const std::size_t pixels = std::size_t{pass.planes} * pass.rows * pass.columns;
  // The split depends on the frame alone, so results do not change with the number of cores.
  const std::size_t tasks =
      std::clamp<std::size_t>(pixels / kPixelsPerTask, 1, std::min(kMaxTasks, worker.tiles()));
  auto* partial = launch.scratch.at<Moments>(launch.frame.place);
  parallel_for(tasks, [&](std::size_t task) {
    Moments moments;
    for (std::size_t tile = worker.tiles() * task / tasks; tile < worker.tiles() * (task + 1) / tasks;
         ++tile) {
      moments.merge(worker.run(tile));
    }
    if (pass.measures) partial[task] = moments;
  });
  if (!pass.measures) return;
  Moments total;
  for (std::size_t task = 0; task < tasks; ++task) total.merge(partial[task]);
  *launch.result.at<Moments>(launch.frame.place) = total;
}

}  // namespace

void run_on_cpu(const ImagePass& pass, const Launch& launch) {
  static_assert(kMaxTasks <= kMaxBlocks, "the scratch is sized for the GPU's blocks");
  visit_component(pass.input, [&]<class Pixel>(Pixel) {
    pass.factor <= kLargestSingleFactor ? run_tiles<Pixel, Exact<Pixel>>(pass, launch)
                                        : run_tiles<Pixel, double>(pass, launch);
  });
}

}  // namespace framewire::imaging
