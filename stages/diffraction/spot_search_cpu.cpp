#include <vector>

#include "pipeline/base/core/parallel.h"
#include "stages/diffraction/spot_search.h"

namespace framewire::diffraction {
namespace {

constexpr int kRowsInStrip = 128;

/// Goes down a strip of rows with the sum of each column of the window.
class StripSieve {
 public:
  StripSieve(const SpotSearch& search, std::uint32_t plane)
      : search_(search),
        plane_(plane),
        radius_(search.dispersion.radius),
        columns_(search.image.columns),
        rows_((2 * radius_ + 1) * columns_),
        column_sums_(columns_ + 2 * radius_),
        sums_(columns_) {}

  void mark_strong_pixels(int top, int end) {
    for (int row = top - radius_; row < top + radius_; ++row) take(row);
    for (int row = top; row < end; ++row) {
      take(row + radius_);
      sift(row);
    }
  }

 private:
  std::span<double> values_of(int row) {
    return std::span(rows_).subspan((row + radius_) % (2 * radius_ + 1) * columns_, columns_);
  }

  /// In place of the row that leaves the window.
  void take(int row) {
    const std::span<double> values = values_of(row);
    add(values, -1);
    if (row >= 0 && row < static_cast<int>(search_.image.rows)) {
      read_as_reals(search_.image, search_.image.index_of(plane_, row, 0), values);
    } else {
      std::ranges::fill(values, 0);
    }
    add(values, 1);
  }

  void add(std::span<const double> values, double sign) {
    double* const sums = column_sums_.data() + radius_;
#pragma omp simd
    for (std::size_t i = 0; i < values.size(); ++i) {
      // A huge negative value would leave its rounding behind. NaN lets all that follow it through the sieve.
      const double summed = values[i] < kTooBrightToSum ? values[i] : 0;
      sums[i] += sign * (summed > -kTooBrightToSum ? summed : NAN);
    }
  }

  void sift(int row) {
    // More than a strip's additions can have left in a sum.
    constexpr double kDrift = 1e-3;
    std::ranges::fill(sums_, -kDrift);
    double* const sums = sums_.data();
    for (int shift = 0; shift <= 2 * radius_; ++shift) {
      const double* const columns = column_sums_.data() + shift;
#pragma omp simd
      for (std::size_t i = 0; i < columns_; ++i) sums[i] += columns[i];
    }
    const StrongSieve<double> sieve(search_.dispersion);
    const std::span<const double> values = values_of(row);
    for (std::size_t column = 0; column < values.size(); ++column) {
      if (sieve.passes(values[column], sums[column])) test(row, static_cast<int>(column), values[column]);
    }
  }

  void test(int row, int column, double value) const {
    WindowSums sums;
    search_.image.visit([&](const auto* frame) {
      for (int down = -radius_; down <= radius_; ++down)
        search_.dispersion.add_row(sums, search_.image, frame, plane_, row + down, column);
    });
    if (search_.dispersion.is_strong(value, sums)) search_.mark_strong(plane_, row, column);
  }

  const SpotSearch& search_;
  std::uint32_t plane_;
  int radius_;
  std::size_t columns_;
  /// The window's, in a ring.
  std::vector<double> rows_;
  std::vector<double> column_sums_;
  std::vector<double> sums_;
};

}  // namespace

void find_spots_on_cpu(const SpotSearch& search) {
  SpotCounts& counts = *search.counts = {};
  const std::uint32_t strips = packets_for(search.image.rows, kRowsInStrip);
  parallel_for(std::size_t{strips} * search.image.planes, [&](std::size_t task) {
    const int top = static_cast<int>(task % strips) * kRowsInStrip;
    StripSieve(search, task / strips)
        .mark_strong_pixels(top, std::min<int>(top + kRowsInStrip, search.image.rows));
  });
  // So that sums of reals do not depend on which thread came first.
  std::sort(search.used_words, search.used_words + counts.words);
  for (int pass = 0; pass < SpotSearch::kPasses; ++pass) {
    for (std::uint32_t i = 0; i < counts.words; ++i)
      search.work_on(static_cast<SpotSearch::Pass>(pass), search.used_words[i]);
  }
  for (std::uint32_t slot = 0; slot < search.listed_spots(); ++slot) search.deliver(slot);
  *search.result = counts;
}

}  // namespace framewire::diffraction
