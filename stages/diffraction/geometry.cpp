#include "stages/diffraction/geometry.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "pipeline/base/core/text.h"
#include "stages/diffraction/placing.h"

namespace framewire {
namespace {

constexpr std::string_view kGeometryPrefix = "geometry.";
constexpr const char* kGeometryShape = "geometry.shape";
constexpr const char* kGeometryCorner = "geometry.corner_m";
constexpr const char* kGeometryRowStep = "geometry.row_step_m";
constexpr const char* kGeometryColumnStep = "geometry.column_step_m";

}  // namespace

LabVector vector_in(const TextMap& attributes, const char* name) {
  LabVector vector{NAN, NAN, NAN};
  const std::vector<std::string> parts = split(text_in(attributes, name), ' ');
  if (parts.size() != vector.size()) return vector;
  for (std::size_t i = 0; i < vector.size(); ++i) vector[i] = parse_number(parts[i]).value_or(NAN);
  return vector;
}

Geometry Geometry::upright(std::uint64_t rows, std::uint64_t columns, const Upright& place) {
  return {rows,
          columns,
          {place.beam_column * place.pixel_width_m, place.beam_row * place.pixel_height_m, place.distance_m},
          {0, -place.pixel_height_m, 0},
          {-place.pixel_width_m, 0, 0}};
}

LabVector Geometry::at(double row, double column) const {
  LabVector place{};
  for (std::size_t i = 0; i < place.size(); ++i)
    place[i] = corner[i] + (row + 0.5) * row_step[i] + (column + 0.5) * column_step[i];
  return place;
}

double Geometry::distance() const {
  const LabVector normal{row_step[1] * column_step[2] - row_step[2] * column_step[1],
                         row_step[2] * column_step[0] - row_step[0] * column_step[2],
                         row_step[0] * column_step[1] - row_step[1] * column_step[0]};
  return std::abs(std::inner_product(normal.begin(), normal.end(), corner.begin(), 0.0)) /
         std::hypot(normal[0], normal[1], normal[2]);
}

bool Geometry::is_possible() const { return std::isnormal(distance()); }

std::optional<Geometry> Geometry::find(const TextMap& attributes, const FrameFormat& format) {
  if (format.is_table() ||
      text_in(attributes, kGeometryShape) != fmt::format("{} {}", format.rows(), format.columns()))
    return std::nullopt;
  const Geometry geometry{format.rows(), format.columns(), vector_in(attributes, kGeometryCorner),
                          vector_in(attributes, kGeometryRowStep),
                          vector_in(attributes, kGeometryColumnStep)};
  return geometry.is_possible() ? std::optional(geometry) : std::nullopt;
}

void Geometry::store(TextMap& attributes) const {
  attributes[kGeometryShape] = fmt::format("{} {}", rows, columns);
  attributes[kGeometryCorner] = fmt::format("{}", fmt::join(corner, " "));
  attributes[kGeometryRowStep] = fmt::format("{}", fmt::join(row_step, " "));
  attributes[kGeometryColumnStep] = fmt::format("{}", fmt::join(column_step, " "));
}

void Geometry::erase(TextMap& attributes) {
  std::erase_if(attributes, [](const auto& entry) { return entry.first.starts_with(kGeometryPrefix); });
}

void Geometry::resample(TextMap& attributes, const FrameFormat& input, Range rows, Range columns,
                        std::uint64_t factor) {
  std::optional<Geometry> geometry = find(attributes, input);
  const Placing known = Placing::find(attributes, input);
  erase(attributes);
  if (!geometry) return known.resample(attributes, rows, columns, factor);
  geometry->corner =
      geometry->at(static_cast<double>(rows.first) - 0.5, static_cast<double>(columns.first) - 0.5);
  geometry->rows = rows.count / factor;
  geometry->columns = columns.count / factor;
  for (LabVector* step : {&geometry->row_step, &geometry->column_step}) {
    for (double& part : *step) part *= static_cast<double>(factor);
  }
  geometry->store(attributes);
}

}  // namespace framewire
