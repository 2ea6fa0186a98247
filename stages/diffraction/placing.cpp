#include "stages/diffraction/placing.h"

#include <fmt/core.h>

#include <cmath>

#include "framewire/error.h"

namespace framewire {
namespace {

/// Of the frames that the numbers are for. Unlike a geometry's, it is there only while some are missing.
constexpr const char* kPlacedShape = "geometry.partly.shape";

struct PlacingNumber {
  const char* attribute;
  std::optional<double> Placing::* member;
  bool is_length;
};

constexpr std::array kPlacingNumbers{
    PlacingNumber{"geometry.partly.distance_m", &Placing::distance_m, true},
    PlacingNumber{"geometry.partly.beam_row", &Placing::beam_row, false},
    PlacingNumber{"geometry.partly.beam_column", &Placing::beam_column, false},
    PlacingNumber{"geometry.partly.pixel_height_m", &Placing::pixel_height_m, true},
    PlacingNumber{"geometry.partly.pixel_width_m", &Placing::pixel_width_m, true}};

std::string placed_shape_of(const FrameFormat& format) {
  return fmt::format("{} {}", format.rows(), format.columns());
}

double length_of_step(const LabVector& step) { return std::hypot(step[0], step[1], step[2]); }

Placing overridden(Placing known, const Placing& given) {
  for (const PlacingNumber& number : kPlacingNumbers) {
    const std::optional<double> value = given.*number.member;
    if (value && std::isfinite(*value) && (*value > 0 || !number.is_length)) known.*number.member = value;
  }
  return known;
}

/// Keeps the directions of its rows and columns.
Geometry moved_to(Geometry geometry, const Placing& place) {
  const Placing before = Placing::of(geometry);
  const double along_beam = geometry.at(*before.beam_row - 0.5, *before.beam_column - 0.5)[2];
  geometry.corner = {0, 0, along_beam * (*place.distance_m / *before.distance_m)};
  for (std::size_t i = 0; i < geometry.corner.size(); ++i) {
    geometry.row_step[i] *= *place.pixel_height_m / *before.pixel_height_m;
    geometry.column_step[i] *= *place.pixel_width_m / *before.pixel_width_m;
    geometry.corner[i] -=
        *place.beam_row * geometry.row_step[i] + *place.beam_column * geometry.column_step[i];
  }
  return geometry;
}

}  // namespace

Placing Placing::of(const Geometry& geometry) {
  const auto& [rows, columns, corner, down, across] = geometry;
  Placing place{.distance_m = geometry.distance(),
                .pixel_height_m = length_of_step(down),
                .pixel_width_m = length_of_step(across)};
  // The area of a pixel as the beam sees it.
  const double area = down[0] * across[1] - down[1] * across[0];
  if (std::abs(area) < 1e-9 * *place.pixel_height_m * *place.pixel_width_m) return place;
  place.beam_row = (corner[1] * across[0] - corner[0] * across[1]) / area;
  place.beam_column = (corner[0] * down[1] - corner[1] * down[0]) / area;
  return place;
}

Placing Placing::find(const TextMap& attributes, const FrameFormat& format) {
  if (const auto geometry = Geometry::find(attributes, format)) return of(*geometry);
  Placing place;
  if (format.is_table() || text_in(attributes, kPlacedShape) != placed_shape_of(format)) return place;
  for (const PlacingNumber& number : kPlacingNumbers)
    place.*number.member = number_in(attributes, number.attribute);
  return overridden({}, place);
}

void Placing::apply_to(TextMap& attributes, const FrameFormat& format) const {
  const Placing known = find(attributes, format);
  const Placing place = overridden(known, *this);
  if (place == known) return;
  const std::optional<Geometry> geometry = Geometry::find(attributes, format);
  if (geometry && known.is_whole()) return moved_to(*geometry, place).store(attributes);
  if (geometry && !is_whole()) {
    throw InputError(
        "the beam runs along this detector's plane, so it cannot be moved by its distance or beam centre; "
        "leave those and the pixel size out");
  }
  Geometry::erase(attributes);
  if (place.is_whole()) {
    return Geometry::upright(format.rows(), format.columns(),
                             {*place.distance_m, *place.beam_row, *place.beam_column, *place.pixel_height_m,
                              *place.pixel_width_m})
        .store(attributes);
  }
  attributes[kPlacedShape] = placed_shape_of(format);
  for (const PlacingNumber& number : kPlacingNumbers) {
    if (const auto value = place.*number.member) set_number(attributes, number.attribute, *value);
  }
}

void Placing::resample(TextMap& attributes, Range rows, Range columns, std::uint64_t factor) const {
  const auto times = static_cast<double>(factor);
  Placing place = *this;
  if (beam_row) place.beam_row = (*beam_row - static_cast<double>(rows.first)) / times;
  if (beam_column) place.beam_column = (*beam_column - static_cast<double>(columns.first)) / times;
  if (pixel_height_m) *place.pixel_height_m *= times;
  if (pixel_width_m) *place.pixel_width_m *= times;
  place.apply_to(attributes, {{rows.count / factor, columns.count / factor}});
}

}  // namespace framewire
