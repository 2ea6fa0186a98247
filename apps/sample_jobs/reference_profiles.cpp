#include "apps/sample_jobs/reference_profiles.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <numbers>

#include "pipeline/base/core/parallel.h"

namespace framewire {
namespace {

double reach_of(const LabVector& place) {
  return std::sqrt(place[0] * place[0] + place[1] * place[1] + place[2] * place[2]);
}

/// Calls `add(bin, weight)` for each bin that the pixel counts in.
template <class Add>
void share_pixel(const DiffractionScene::Settings& scene, const ReferenceBins& bins, double row,
                 double column, Add add) {
  const auto count = static_cast<double>(bins.count);
  // As pyFAI raises it. That moves a few pixels of a large frame to the bin before.
  const double top = bins.highest_q * (1 + 0x1p-23);
  const auto in_bins = [&](double down, double right) {
    return reference_q(scene, row + down, column + right) / top * count;
  };
  const double centre = in_bins(0, 0);
  if (!bins.splits_pixels) {
    if (centre < count) add(static_cast<std::size_t>(centre), 1.0);
    return;
  }
  double half = 0;
  for (const double corner : {in_bins(-0.5, -0.5), in_bins(-0.5, 0.5), in_bins(0.5, -0.5), in_bins(0.5, 0.5)})
    half = std::max(half, std::abs(corner - centre));
  const double low = std::max(centre - half, 0.0);
  const double high = std::min(centre + half, count);
  for (auto bin = static_cast<std::size_t>(low); static_cast<double>(bin) < high; ++bin) {
    const auto edge = static_cast<double>(bin);
    add(bin, (std::min(high, edge + 1) - std::max(low, edge)) / (2 * half));
  }
}

}  // namespace

double reference_q(const DiffractionScene::Settings& scene, double row, double column) {
  const LabVector place = scene.geometry.at(row, column);
  const double reach = reach_of(place);
  // From the beam's direction to the ray's, which is 2 sin θ.
  const double chord = reach_of({place[0], place[1], place[2] - reach}) / reach;
  return 20 * std::numbers::pi * chord / scene.wavelength_angstrom;
}

std::vector<std::vector<double>> reference_profiles(const DiffractionScene::Settings& scene,
                                                    const std::vector<std::vector<std::uint16_t>>& images,
                                                    const ReferenceBins& bins) {
  const Geometry& geometry = scene.geometry;
  const double distance = geometry.distance();
  // Each image's signal, and last the norm.
  std::vector sums(images.size() + 1, std::vector<double>(bins.count));
  std::mutex mutex;
  parallel_for(geometry.rows, [&](std::size_t row) {
    std::vector own(images.size() + 1, std::vector<double>(bins.count));
    for (std::size_t column = 0; column < geometry.columns; ++column) {
      const std::size_t at = row * geometry.columns + column;
      if (!scene.mask.empty() && scene.mask[at] != 0) continue;
      const auto [y, x] = std::pair{static_cast<double>(row), static_cast<double>(column)};
      const double cosine = bins.solid_angle ? distance / reach_of(geometry.at(y, x)) : 1;
      share_pixel(scene, bins, y, x, [&](std::size_t bin, double weight) {
        for (std::size_t image = 0; image < images.size(); ++image)
          own[image][bin] += weight * images[image][at];
        own.back()[bin] += weight * cosine * cosine * cosine;
      });
    }
    const std::scoped_lock lock(mutex);
    for (std::size_t i = 0; i < sums.size(); ++i)
      std::ranges::transform(sums[i], own[i], sums[i].begin(), std::plus());
  });
  const std::vector<double> norms = std::move(sums.back());
  sums.pop_back();
  for (std::vector<double>& profile : sums) {
    std::ranges::transform(profile, norms, profile.begin(),
                           [](double signal, double norm) { return norm > 0 ? signal / norm : 0; });
  }
  return sums;
}

}  // namespace framewire
