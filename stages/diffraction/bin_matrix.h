// The sparse matrix that takes pixels to a profile's cells. CUDA code includes this.
//
// It is cut into tiles of the frame. A tile is read once, in order, into fast memory, so that picking a
// cell's pixels out of it costs no trips to slow memory, and a pixel's place takes two bytes.
#pragma once

#include "stages/diffraction/image.h"

namespace framewire::diffraction {

/// A place after the pixels, which holds 0, for a bundle's spare entries.
inline constexpr unsigned kTileSpare = kTileRows * kTilePitch;
inline constexpr unsigned kBundleEntries = 16;

/// Some of the pixels that one tile gives to one cell. A tile's bundles are in the order of their cells.
struct alignas(8) Bundle {
  std::uint32_t cell : 24;
  std::uint32_t spare_entries : 8;
  /// The sum of its weighted norms.
  float norm;
};

using BundlePlaces = Packet<std::uint16_t, kBundleEntries>;
using BundleFactors = Packet<float, kBundleEntries>;

template <class Real>
struct CellSums {
  Real signal = 0;
  Real variance = 0;
  Real norm = 0;
};

struct BinMatrix {
  Image image;
  std::uint32_t cells = 0;
  /// For each tile, and one more for the end.
  const std::uint32_t* first_bundles = nullptr;
  const Bundle* bundles = nullptr;
  const BundlePlaces* places = nullptr;
  /// Null where pixels are not split.
  const BundleFactors* weights = nullptr;
  /// Weighted. They are read only for a bundle that has an invalid pixel.
  const BundleFactors* norms = nullptr;

  FRAMEWIRE_ANY_DEVICE std::uint32_t tiles_across() const { return packets_for(image.columns, kTileColumns); }
  FRAMEWIRE_ANY_DEVICE std::uint32_t tiles() const {
    return packets_for(image.rows, kTileRows) * tiles_across();
  }
};

/// What a launch reads of a bundle.
template <bool Splits>
struct LoadedBundle {
  Bundle head;
  BundlePlaces places;
  Packet<float, Splits ? kBundleEntries : 1> weights;

  FRAMEWIRE_ANY_DEVICE static LoadedBundle of(const BinMatrix& matrix, std::uint32_t index) {
    if constexpr (Splits) return {matrix.bundles[index], matrix.places[index], matrix.weights[index]};
    return {matrix.bundles[index], matrix.places[index], {}};
  }

  /// `tile` has NaN for each invalid pixel.
  FRAMEWIRE_ANY_DEVICE CellSums<float> sum(const float* tile, const BundleFactors* norms) const {
    CellSums<float> sums{.norm = head.norm};
    FRAMEWIRE_UNROLL
    for (unsigned i = 0; i < kBundleEntries; ++i) add(sums, i, tile[places.at[i]]);
    if (std::isnan(sums.signal)) sums = sum_of_valid(tile, *norms);
    // Unweighted, each spare entry has been taken for a pixel without counts.
    if (!Splits) sums.variance -= static_cast<float>(head.spare_entries);
    return sums;
  }

 private:
  FRAMEWIRE_ANY_DEVICE void add(CellSums<float>& sums, unsigned entry, float value) const {
    const float weight = Splits ? weights.at[Splits ? entry : 0] : 1;
    sums.signal += weight * value;
    sums.variance += weight * weight * (value > 1 ? value : 1);
  }

  FRAMEWIRE_ANY_DEVICE CellSums<float> sum_of_valid(const float* tile, const BundleFactors norms) const {
    CellSums<float> sums;
    FRAMEWIRE_UNROLL
    for (unsigned i = 0; i < kBundleEntries; ++i) {
      const float value = tile[places.at[i]];
      if (std::isnan(value)) continue;
      add(sums, i, value);
      sums.norm += norms.at[i];
    }
    return sums;
  }
};

/// Makes one cell of the profile and of its errors, and clears its sums for the lane's next frame.
FRAMEWIRE_ANY_DEVICE inline void finish_cell(const Launch& launch, std::uint32_t cell) {
  const FramePlace place = launch.frame.place;
  CellSums<double>& sums = launch.scratch.at<CellSums<double>>(place)[cell];
  const bool is_empty = sums.norm == 0;
  launch.output.at<float>(place)[cell] = is_empty ? 0 : static_cast<float>(sums.signal / sums.norm);
  launch.outputs[0].at<float>(place)[cell] =
      is_empty ? 0 : static_cast<float>(std::sqrt(sums.variance) / sums.norm);
  sums = {};
}

/// The scratch has a CellSums<double> for each cell of each plane.
void integrate_on_cpu(const BinMatrix& matrix, const Launch& launch);
void integrate_on_gpu(const BinMatrix& matrix, const Launch& launch);

}  // namespace framewire::diffraction
