#include <array>
#include <atomic>

#include "pipeline/base/core/parallel.h"
#include "stages/diffraction/bin_matrix.h"

namespace framewire::diffraction {
namespace {

using TileValues = std::array<float, kTileSpare + 1>;

void read_tile(const BinMatrix& matrix, std::uint32_t plane, std::uint32_t tile, TileValues& values) {
  const Image& image = matrix.image;
  const std::uint32_t top = tile / matrix.tiles_across() * kTileRows;
  const std::uint32_t left = tile % matrix.tiles_across() * kTileColumns;
  for (std::uint32_t row = top; row < std::min(top + kTileRows, image.rows); ++row) {
    read_as_reals(
        image, image.index_of(plane, row, left),
        std::span(values).subspan((row - top) * kTilePitch, std::min(kTileColumns, image.columns - left)));
  }
  values[kTileSpare] = 0;
}

template <bool Splits>
void add_tile(const BinMatrix& matrix, std::uint32_t tile, const TileValues& values,
              CellSums<double>* cells) {
  const std::uint32_t end = matrix.first_bundles[tile + 1];
  CellSums<double> run;
  for (std::uint32_t index = matrix.first_bundles[tile]; index < end; ++index) {
    const auto bundle = LoadedBundle<Splits>::of(matrix, index);
    const CellSums<float> sums = bundle.sum(values.data(), matrix.norms + index);
    run = {run.signal + sums.signal, run.variance + sums.variance, run.norm + sums.norm};
    if (index + 1 < end && matrix.bundles[index + 1].cell == bundle.head.cell) continue;
    CellSums<double>& cell = cells[bundle.head.cell];
    std::atomic_ref(cell.signal).fetch_add(run.signal, std::memory_order_relaxed);
    std::atomic_ref(cell.variance).fetch_add(run.variance, std::memory_order_relaxed);
    std::atomic_ref(cell.norm).fetch_add(run.norm, std::memory_order_relaxed);
    run = {};
  }
}

}  // namespace

void integrate_on_cpu(const BinMatrix& matrix, const Launch& launch) {
  const FramePlace place = launch.frame.place;
  parallel_for(std::size_t{matrix.image.planes} * matrix.tiles(), [&](std::size_t task) {
    const auto plane = static_cast<std::uint32_t>(task / matrix.tiles());
    const auto tile = static_cast<std::uint32_t>(task % matrix.tiles());
    if (matrix.first_bundles[tile] == matrix.first_bundles[tile + 1]) return;
    TileValues values;  // NOLINT(*-member-init): what is not loaded is not read
    read_tile(matrix, plane, tile, values);
    const auto add = matrix.weights != nullptr ? add_tile<true> : add_tile<false>;
    add(matrix, tile, values, launch.scratch.at<CellSums<double>>(place) + plane * matrix.cells);
  });
  for (std::uint32_t cell = 0; cell < matrix.image.planes * matrix.cells; ++cell) finish_cell(launch, cell);
}

}  // namespace framewire::diffraction
