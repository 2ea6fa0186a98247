#include "stages/radar/training_window.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace framewire::radar {
namespace {

/// So many training cells are treated exactly. The work grows as the cube of this.
constexpr int kExactCells = 64;

}  // namespace

AxisWindow::AxisWindow(const AxisCovariance& covariance, Detector::Reach reach, int cell, int cells,
                       bool wraps)
    : covariance_(&covariance), cell_(cell), own_level_(covariance.between(cell, cell).real()) {
  const int first = wraps ? -reach.both() : std::max(-reach.both(), -cell);
  const int last = wraps ? reach.both() : std::min(reach.both(), cells - 1 - cell);
  // The two ends of a short window may meet around the axis.
  const auto span = static_cast<int>(last - first < kExactCells ? kExactCells : covariance.reach());
  const auto cell_at = [&](int offset) { return (cell + offset + cells) % cells; };
  for (int offset = first; offset <= last; ++offset) {
    const bool in_guard = std::abs(offset) <= reach.guard;
    const auto part = in_guard ? &Parts::guard : &Parts::train;
    const int one = cell_at(offset);
    const double level = covariance.between(one, one).real();
    const double with_own = std::norm(covariance.between(one, cell)) / own_level_;
    levels_.*part += level;
    with_own_.*part += with_own;
    for (int other = std::max(first, offset - span); other <= std::min(last, offset + span); ++other) {
      (std::abs(other) <= reach.guard ? with_guard_ : with_train_).*part +=
          std::norm(covariance.between(one, cell_at(other)));
    }
    if (std::abs(offset) <= (in_guard ? kExactCells / 8 : reach.guard + kExactCells))
      near_.push_back({one, std::abs(offset), in_guard, with_own / level});
  }
}

double TrainingWindow::squares() const {
  const AxisWindow::Parts whole_across{across.with_guard_.guard + across.with_train_.guard,
                                       across.with_guard_.train + across.with_train_.train};
  const double with_training_rows = AxisWindow::over_window(down.with_train_, whole_across);
  const double with_guard_rows = AxisWindow::over_window(down.with_guard_, across.with_train_);
  return (with_training_rows + with_guard_rows) / (sum() * sum());
}

double TrainingWindow::coupling() const {
  return AxisWindow::over_window(down.with_own_, across.with_own_) / sum();
}

Neighbourhood TrainingWindow::neighbourhood(double realness) const {
  // Those most like the cell come first, and then the nearest.
  std::vector<std::tuple<double, double, int, int>> cells{{-HUGE_VAL, 0, down.cell_, across.cell_}};
  for (const AxisWindow::Near& row : down.near_) {
    for (const AxisWindow::Near& column : across.near_) {
      if (row.in_guard && column.in_guard) continue;
      cells.emplace_back(-std::max(row.correlation * column.correlation, 1e-3),
                         std::hypot(row.distance, column.distance), row.cell, column.cell);
    }
  }
  const std::size_t size = std::min<std::size_t>(cells.size(), 1 + kExactCells);
  std::ranges::partial_sort(cells, cells.begin() + static_cast<std::ptrdiff_t>(size));

  const auto scale = [&](std::size_t i) {
    return std::sqrt(i == 0 ? down.own_level_ * across.own_level_ : sum());
  };
  Neighbourhood result{std::vector<std::complex<double>>(size * size), size, squares(), realness};
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      const std::complex<double> value =
          down.covariance_->between(std::get<2>(cells[i]), std::get<2>(cells[j])) *
          across.covariance_->between(std::get<3>(cells[i]), std::get<3>(cells[j])) / (scale(i) * scale(j));
      result.covariance[i * size + j] = value;
      result.covariance[j * size + i] = std::conj(value);
    }
  }
  return result;
}

}  // namespace framewire::radar
