#include "stages/sources/diffraction_scene.h"

#include <fmt/core.h>

#include <numbers>
#include <numeric>

#include "framewire/error.h"
#include "pipeline/base/core/parallel.h"
#include "stages/sources/test_noise.h"

namespace framewire {
namespace {

struct PowderRing {
  /// h² + k² + l².
  int order;
  double height;
};

constexpr double kCeriaCellNm = 0.541165;
constexpr std::array kCeriaRings{PowderRing{3, 1},    PowderRing{4, 0.3},  PowderRing{8, 0.6},
                                 PowderRing{11, 0.5}, PowderRing{12, 0.1}, PowderRing{16, 0.1},
                                 PowderRing{19, 0.2}, PowderRing{20, 0.1}, PowderRing{24, 0.2}};
/// A ring's mean is drawn in so many steps.
constexpr int kRingLevels = 128;
/// Each spot has a square of this side to itself, so that no threshold's window has two.
constexpr std::size_t kSpotCell = 12;
constexpr double kSpotSigma = 0.8;

bool is_clear(const PixelMask& mask, std::size_t first, std::size_t columns) {
  if (mask.empty()) return true;
  for (std::size_t row = 0; row < kSpotCell; ++row) {
    if (std::ranges::any_of(std::span(mask).subspan(first + row * columns, kSpotCell), std::identity()))
      return false;
  }
  return true;
}

}  // namespace

Geometry::Upright DiffractionScene::usual_place(std::uint64_t rows, std::uint64_t columns) {
  constexpr double kPixel = 75e-6;
  const auto height = static_cast<double>(rows);
  const auto width = static_cast<double>(columns);
  // Round numbers, since users type them.
  const double distance_mm = std::ceil(600 * std::min(height, width) * kPixel);
  return {distance_mm / 1000, std::round(0.46 * height), std::round(0.51 * width), kPixel, kPixel};
}

DiffractionScene::DiffractionScene(Settings settings) : settings_(std::move(settings)) {
  const Geometry& geometry = settings_.geometry;
  // Rings as low and as wide as these are smooth enough not to be taken for spots.
  if (settings_.rings) ring_peak_ = 4 * std::sqrt(settings_.mean);
  const double pixels = std::max(5.0, static_cast<double>(geometry.columns) / 400);
  const LabVector& step = geometry.column_step;
  ring_width_ = 20 * std::numbers::pi / settings_.wavelength_angstrom * pixels *
                std::hypot(step[0], step[1], step[2]) / geometry.distance();
  for (std::size_t row = 0; row + kSpotCell <= geometry.rows; row += kSpotCell) {
    for (std::size_t column = 0; column + kSpotCell <= geometry.columns; column += kSpotCell) {
      const std::size_t first = row * geometry.columns + column;
      if (is_clear(settings_.mask, first, geometry.columns)) cells_.push_back(first);
    }
  }
  if (settings_.spots > cells_.size()) {
    throw InputError(
        fmt::format("frames of {} x {} have room for {} spots; ask for fewer, or for larger frames",
                    geometry.rows, geometry.columns, cells_.size()));
  }
}

double DiffractionScene::ring_height_at(double q) const {
  double height = 0;
  for (const PowderRing& ring : kCeriaRings) {
    const double off = (q - 2 * std::numbers::pi * std::sqrt(ring.order) / kCeriaCellNm) / ring_width_;
    if (std::abs(off) < 4) height += ring.height * std::exp(-off * off / 2);
  }
  return std::min(height, 1.0);
}

std::vector<DiffractionScene::Spot> DiffractionScene::spots_in(std::uint64_t image) const {
  if (!is_hit(image)) return {};
  const std::size_t columns = settings_.geometry.columns;
  // Far above the noise of any background.
  const double faintest = 200 + 150 * std::sqrt(settings_.mean + ring_peak_);
  std::uint64_t counter = image_key(~settings_.seed, image);
  std::vector<std::size_t> cells = cells_;
  std::vector<Spot> spots(settings_.spots);
  for (std::size_t taken = 0; Spot & spot : spots) {
    std::swap(cells[taken], cells[taken + scramble(counter++) % (cells.size() - taken)]);
    const std::size_t row = cells[taken] / columns + 4 + scramble(counter++) % 4;
    const std::size_t column = cells[taken++] % columns + 4 + scramble(counter++) % 4;
    const double down = 0.8 * unit_from(scramble(counter++)) - 0.4;
    const double right = 0.8 * unit_from(scramble(counter++)) - 0.4;
    // Most are faint, and a few up to 16 times as bright.
    const double peak = faintest / 4 * (1 + 15 * std::pow(unit_from(scramble(counter++)), 4));
    for (int at = 0; std::uint32_t& photons : spot.photons) {
      const int y = at / 3 - 1;
      const int x = at++ % 3 - 1;
      const double off = std::hypot(y - down, x - right) / kSpotSigma;
      photons = static_cast<std::uint32_t>(peak * std::exp(-off * off / 2));
      spot.row += y * static_cast<double>(photons);
      spot.column += x * static_cast<double>(photons);
    }
    const double sum = std::accumulate(spot.photons.begin(), spot.photons.end(), 0.0);
    spot.row = static_cast<double>(row) + spot.row / sum;
    spot.column = static_cast<double>(column) + spot.column / sum;
    spot.index = row * columns + column;
  }
  return spots;
}

std::vector<std::uint8_t> DiffractionScene::ring_levels() const {
  constexpr std::size_t kSteps = 1 << 16;
  std::vector<std::uint8_t> levels(kSteps + 1);
  for (std::size_t step = 0; step <= kSteps; ++step) {
    const double sin_theta = (static_cast<double>(step) + 0.5) / kSteps;
    const double q = 40 * std::numbers::pi * sin_theta / settings_.wavelength_angstrom;
    levels[step] = static_cast<std::uint8_t>(std::lround(ring_height_at(q) * kRingLevels));
  }
  return levels;
}

template <class T>
void DiffractionScene::draw_as(std::uint64_t image, T* frame) const {
  const Geometry& geometry = settings_.geometry;
  // By sin θ, in equal steps from 0 to 1.
  const std::vector<std::uint8_t> levels = settings_.rings ? ring_levels() : std::vector<std::uint8_t>();
  std::vector<PoissonCounts> counts;
  for (int level = 0; level <= (settings_.rings ? kRingLevels : 0); ++level)
    counts.emplace_back(settings_.mean + ring_peak_ * level / kRingLevels);
  const std::uint64_t key = image_key(settings_.seed, image);
  parallel_for(geometry.rows, [&](std::size_t row) {
    LabVector place = geometry.at(static_cast<double>(row), 0);
    for (std::size_t at = row * geometry.columns; at < (row + 1) * geometry.columns; ++at) {
      std::size_t level = 0;
      if (settings_.rings) {
        const double cos_two_theta =
            place[2] / std::sqrt(std::inner_product(place.begin(), place.end(), place.begin(), 0.0));
        const double sin_theta = std::sqrt(std::max(1 - cos_two_theta, 0.0) / 2);
        level = levels[static_cast<std::size_t>(sin_theta * static_cast<double>(levels.size() - 1))];
        std::ranges::transform(place, geometry.column_step, place.begin(), std::plus());
      }
      frame[at] = saturated_count<T>(counts[level].count_for(scramble(key + at)));
    }
  });
  for (const Spot& spot : spots_in(image)) {
    T* corner = frame + spot.index - geometry.columns - 1;
    for (std::size_t at = 0; const std::uint32_t photons : spot.photons) {
      T& pixel = corner[at / 3 * geometry.columns + at % 3];
      pixel = saturated_count<T>(static_cast<std::uint32_t>(pixel) + photons);
      ++at;
    }
  }
  constexpr T kMasked = std::numeric_limits<T>::max();
  for (std::size_t at = 0; at < settings_.mask.size(); ++at)
    frame[at] = settings_.mask[at] != 0 ? kMasked : std::min<T>(frame[at], kMasked - 1);
}

void DiffractionScene::draw(std::uint64_t image, DType dtype, std::byte* frame) const {
  visit_component(dtype, [&]<class T>(T) { this->draw_as(image, reinterpret_cast<T*>(frame)); });
}

}  // namespace framewire
