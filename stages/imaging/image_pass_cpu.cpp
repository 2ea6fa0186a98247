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
constexpr auto kNoPlaces = filled_tile(std::uint8_t{0});

/// For each column of a tile, the sum of its valid pixels and the number of the others.
template <class Real>
struct ColumnSums {
  alignas(64) std::array<Real, kTileColumns> valid;
  alignas(64) std::array<Real, kTileColumns> invalid;
};

template <class Pixel, class Real>
FRAMEWIRE_VECTORISED void add_row(Real* __restrict sums, const Pixel* __restrict raw, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) sums[i] += static_cast<Real>(raw[i]);
}

template <class Pixel, class Real>
FRAMEWIRE_VECTORISED void add_checked_row(ColumnSums<Real>& __restrict sums, const Pixel* __restrict raw,
                                          const std::uint8_t* __restrict by_place, std::size_t count,
                                          const Validity validity) {
  for (std::size_t i = 0; i < count; ++i) {
    const bool invalid = (static_cast<int>(validity.rejects(raw[i])) | by_place[i]) != 0;
    const auto value = static_cast<Real>(raw[i]);
    sums.valid[i] += invalid ? 0 : value;
    sums.invalid[i] += invalid ? 1 : 0;
  }
}

/// Returns how many were bad.
template <class Pixel, class Real>
FRAMEWIRE_VECTORISED unsigned add_corrected_row(ColumnSums<Real>& __restrict sums,
                                                const Pixel* __restrict raw,
                                                const std::uint8_t* __restrict by_place,
                                                const float* __restrict dark, const float* __restrict gain,
                                                std::size_t count, const ImagePass pass) {
  unsigned bad = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const bool invalid = (static_cast<int>(pass.validity.rejects(raw[i])) | by_place[i]) != 0;
    const float value = pass.corrected(raw[i], invalid, dark[i], gain[i], bad);
    sums.valid[i] += std::isnan(value) ? 0 : value;
    sums.invalid[i] += std::isnan(value) ? 1 : 0;
  }
  return bad;
}

/// With a `Factor` of 0, the pass's own.
template <std::size_t Factor, bool Checks, class Real>
FRAMEWIRE_VECTORISED void add_columns(Real* __restrict bins, const ColumnSums<Real>& __restrict sums,
                                      std::size_t count, const ImagePass pass) {
  const std::size_t factor = Factor != 0 ? Factor : pass.factor;
  const auto across = [factor](const Real* columns) {
    Real sum = columns[0];
    for (std::size_t column = 1; column < factor; ++column) sum += columns[column];
    return sum;
  };
  for (std::size_t i = 0; i < count; ++i)
    bins[i] =
        pass.finish_bin(across(&sums.valid[i * factor]), Checks ? across(&sums.invalid[i * factor]) : 0);
}

template <class Real, class Stored>
FRAMEWIRE_VECTORISED void store(Stored* __restrict output, const Real* __restrict bins, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) output[i] = stored_as<Stored>(bins[i]);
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

  Moments run(std::size_t tile, unsigned& bad) const {
    const std::size_t output_row = tile / tiles_per_row_;
    const std::size_t first_bin = tile % tiles_per_row_ * bins_per_tile_;
    const std::size_t count = std::min(bins_per_tile_, pass_.output_columns() - first_bin);
    // NOLINTBEGIN(cppcoreguidelines-pro-type-member-init): only the part in use is worth clearing
    ColumnSums<Real> sums;
    alignas(64) std::array<Real, kTileColumns> bins;
    // NOLINTEND(cppcoreguidelines-pro-type-member-init)
    add_rows(sums, output_row, first_bin * pass_.factor, count * pass_.factor, bad);
    pass_.checks ? join_columns<true>(bins.data(), sums, count)
                 : join_columns<false>(bins.data(), sums, count);
    if (pass_.stores) {
      visit_output(pass_.output, [&]<class Stored>(Stored) {
        store(reinterpret_cast<Stored*>(output_) + output_row * pass_.output_columns() + first_bin,
              bins.data(), count);
      });
    }
    return pass_.measures ? measure(bins.data(), count) : Moments{};
  }

 private:
  using Places = std::array<std::uint8_t, kTileColumns>;

  template <bool Checks>
  void join_columns(Real* bins, const ColumnSums<Real>& sums, std::size_t count) const {
    if (pass_.factor == 1) return add_columns<1, Checks>(bins, sums, count, pass_);
    if (pass_.factor == 2) return add_columns<2, Checks>(bins, sums, count, pass_);
    add_columns<0, Checks>(bins, sums, count, pass_);
  }

  /// A byte for each of the pixels from `first` on, which may be put in `room`.
  const std::uint8_t* by_place(std::size_t first, std::size_t count, Places& room) const {
    if (!pass_.validity.has_places()) return kNoPlaces.data();
    for (std::size_t i = 0; i < count; i += 8) {
      const std::uint64_t bits = pass_.validity.by_place(static_cast<std::uint32_t>(first + i), 8);
      const std::uint64_t bytes = bits * 0x0101010101010101 & 0x8040201008040201;
      std::memcpy(&room[i], &bytes, sizeof bytes);
    }
    return room.data();
  }

  void add_rows(ColumnSums<Real>& sums, std::size_t output_row, std::size_t first_column, std::size_t count,
                unsigned& bad) const {
    const std::size_t plane = output_row / pass_.output_rows() * pass_.rows * pass_.columns;
    std::size_t at = output_row % pass_.output_rows() * pass_.factor * pass_.columns + first_column;
    std::fill_n(sums.valid.data(), count, Real{0});
    if (pass_.checks) std::fill_n(sums.invalid.data(), count, Real{0});
    Places room;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (std::uint32_t row = 0; row < pass_.factor; ++row, at += pass_.columns) {
      const Pixel* raw = input_ + plane + at;
      if (pass_.corrects) {
        bad += add_corrected_row(sums, raw, by_place(plane + at, count, room),
                                 pass_.dark != nullptr ? pass_.dark + at : kNoDark.data(),
                                 pass_.gain != nullptr ? pass_.gain + at : kNoGain.data(), count, pass_);
      } else if (pass_.checks) {
        add_checked_row(sums, raw, by_place(plane + at, count, room), count, pass_.validity);
      } else {
        add_row(sums.valid.data(), raw, count);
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
    unsigned bad =
        pass.corrects ? pass.bad_at_edges(launch.input.at<const Pixel>(launch.frame.place), task, tasks) : 0;
    for (std::size_t tile = worker.tiles() * task / tasks; tile < worker.tiles() * (task + 1) / tasks;
         ++tile) {
      moments.merge(worker.run(tile, bad));
    }
    pass.bad_pixels.add(task, bad);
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
