#include "stages/diffraction/binning.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "pipeline/base/core/parallel.h"

namespace framewire::diffraction {
namespace {

constexpr double kDegreesInRadian = 180 / std::numbers::pi;

Placement required_placement(const StepConfig& config, const FrameFormat& input) {
  if (const auto placement = Placement::find(config, input)) return *placement;
  throw InputError(
      "the stream does not say where its pixels are; give this step a 'poni' file, or the source a "
      "'geometry'");
}

}  // namespace

void BinAxis::cover(Interval range) {
  // So that the greatest value is inside the last bin.
  constexpr double kStretch = 1.0 + std::numeric_limits<float>::epsilon();
  low = range.low;
  width = ((range.high > 0 ? range.high * kStretch : range.high / kStretch) - low) / bins;
  if (!std::isnormal(width) || width < 0)
    throw InputError("its valid pixels span no range of bins; check 'mask' and the geometry");
}

BinShares BinAxis::shares(double centre, double reach) const {
  const double from = (centre - reach - low) / width;
  const double to = (centre + reach - low) / width;
  // pyFAI rounds toward zero, so the first bin also takes the one below it.
  if (const bool is_within = to > -1 && from < bins; !is_within) return {};
  const auto first = static_cast<std::uint32_t>(std::max(from, 0.0));
  const auto last = static_cast<std::uint32_t>(std::clamp(to, 0.0, bins - 1.0));
  if (first == last) return {{first, 1}};
  const double share = 1 / (to - from);
  return {{first, last - first + 1},
          static_cast<float>((first + 1 - from) * share),
          static_cast<float>(share),
          static_cast<float>((to - last) * share)};
}

struct Binning::Bounds {
  Interval radial{HUGE_VAL, -HUGE_VAL};
  Interval chi{HUGE_VAL, -HUGE_VAL};

  void add(const Bounds& other) {
    radial = {std::min(radial.low, other.radial.low), std::max(radial.high, other.radial.high)};
    chi = {std::min(chi.low, other.chi.low), std::max(chi.high, other.chi.high)};
  }
};

Binning::Binning(const StepConfig& config, const FrameFormat& input, const PixelMask& mask)
    : unit_(config.options.get<RadialUnit>("unit")),
      splits_(config.options.get<std::string>("split") == "bbox"),
      has_sectors_(config.options.given("sectors")),
      corrects_solid_angle_(config.options.get<bool>("solid_angle")),
      polarization_(config.options.find<double>("polarization")),
      rings_{static_cast<std::uint32_t>(config.options.get<std::int64_t>("bins"))},
      sectors_{static_cast<std::uint32_t>(config.options.find<std::int64_t>("sectors").value_or(1))} {
  const Placement placement = required_placement(config, input);
  geometry_ = placement.geometry;
  distance_ = geometry_.distance();
  if (unit_ != RadialUnit::two_theta_deg) {
    if (!placement.wavelength_angstrom) {
      throw KeyError("unit",
                     "q needs a wavelength, and none is known; give one in the PONI file or the source's "
                     "'geometry', or set 'unit: 2th_deg'");
    }
    q_factor_ =
        4 * std::numbers::pi / *placement.wavelength_angstrom * (unit_ == RadialUnit::q_per_nm ? 10 : 1);
  }
  const Bounds bounds = bounds_of(mask);
  if (bounds.radial.low > bounds.radial.high)
    throw InputError("every pixel is masked; a mask is 0 where pixels are good");
  const Interval seen{std::max(bounds.radial.low, 0.0), bounds.radial.high};
  const Interval range = config.options.find<Interval>("range").value_or(seen);
  if (range.low > seen.high || range.high < seen.low) {
    throw KeyError("range",
                   fmt::format("misses the pixels, which span {:.4g} to {:.4g} {}; change it, or 'unit'",
                               seen.low, seen.high, radial_axis().unit));
  }
  rings_.cover(range);
  constexpr double kHalfTurn = std::numbers::pi_v<float>;
  if (has_sectors_)
    sectors_.cover({std::max(bounds.chi.low, -kHalfTurn), std::min(bounds.chi.high, kHalfTurn)});
}

Binning::Bounds Binning::bounds_of(const PixelMask& mask) const {
  std::vector<Bounds> of_rows(geometry_.rows);
  parallel_for(geometry_.rows, [&](std::size_t row) { of_rows[row] = bounds_in_row(mask, row); });
  Bounds all;
  for (const Bounds& one : of_rows) all.add(one);
  return all;
}

/// Angles have their extremes at the rim of what is unmasked, or else at the beam's height: at the beam
/// itself, and where χ wraps. So few pixels need looking at.
Binning::Bounds Binning::bounds_in_row(const PixelMask& mask, std::uint64_t row) const {
  const std::uint64_t columns = geometry_.columns;
  const double rise = geometry_.column_step[1];
  const double near = 2 * (std::abs(geometry_.row_step[1]) + std::abs(rise));
  const double first_height = geometry_.at(static_cast<double>(row), 0)[1];
  const auto touches_mask = [&](std::uint64_t column) {
    const std::uint8_t* above = &mask[(row - 1) * columns + column - 1];
    unsigned any = 0;
    for (std::uint64_t down = 0; down < 3; ++down)
      any |= above[down * columns] | above[down * columns + 1] | above[down * columns + 2];
    return any != 0;
  };
  Bounds bounds;
  for (std::uint64_t column = 0; column < columns; ++column) {
    if (!mask.empty() && mask[row * columns + column] != 0) continue;
    if (row > 0 && row + 1 < geometry_.rows && column > 0 && column + 1 < columns &&
        std::abs(first_height + static_cast<double>(column) * rise) > near &&
        (mask.empty() || !touches_mask(column)))
      continue;
    const auto [centre, reach] = box_of(row, column);
    bounds.add({{centre.radial - reach.radial, centre.radial + reach.radial},
                {centre.chi - reach.chi, centre.chi + reach.chi}});
  }
  return bounds;
}

Axis Binning::radial_axis() const {
  constexpr std::array kUnits{"1/nm", "1/angstrom", "deg"};
  return {kUnits.at(static_cast<std::size_t>(unit_)), rings_.low + rings_.width / 2, rings_.width};
}

std::optional<Axis> Binning::sector_axis() const {
  if (!has_sectors_) return std::nullopt;
  return Axis{"deg", (sectors_.low + sectors_.width / 2) * kDegreesInRadian,
              sectors_.width * kDegreesInRadian};
}

Polar Binning::polar_at(double row, double column) const {
  const LabVector place = geometry_.at(row, column);
  const auto [x, y, z] = place;
  return {unit_ == RadialUnit::two_theta_deg ? std::atan2(std::sqrt(x * x + y * y), z) * kDegreesInRadian
                                             : q_factor_ * sine_of_theta(place),
          // Not -x, whose sign at 0 would turn χ by half.
          has_sectors_ ? std::atan2(y + 0.0, 0.0 - x) : 0};
}

PixelBox Binning::box_around(const Polar& centre, const std::array<Polar, 4>& corners) {
  Polar reach;
  for (const Polar& corner : corners) {
    const double turn = std::abs(corner.chi - centre.chi);
    reach = {std::max(reach.radial, std::abs(corner.radial - centre.radial)),
             std::max(reach.chi, std::min(turn, 2 * std::numbers::pi - turn))};
  }
  return {centre, reach};
}

PixelBox Binning::box_of(std::uint64_t row, std::uint64_t column) const {
  const auto at = [&](double down, double across) {
    return polar_at(static_cast<double>(row) + down, static_cast<double>(column) + across);
  };
  if (!splits_) return {at(0, 0)};
  return box_around(at(0, 0), {at(-0.5, -0.5), at(-0.5, 0.5), at(0.5, -0.5), at(0.5, 0.5)});
}

double Binning::norm_of(std::uint64_t row, std::uint64_t column) const {
  const auto [x, y, z] = geometry_.at(static_cast<double>(row), static_cast<double>(column));
  const double square = x * x + y * y + z * z;
  const double cosine = distance_ / std::sqrt(square);
  return (corrects_solid_angle_ ? cosine * cosine * cosine : 1) *
         (polarization_ ? (1 + (z * z - *polarization_ * (x * x - y * y)) / square) / 2 : 1);
}

}  // namespace framewire::diffraction
