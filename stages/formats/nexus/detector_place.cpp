#include "stages/formats/nexus/detector_place.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "pipeline/base/core/text.h"
#include "stages/diffraction/placing.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/nexus/transformations.h"

namespace framewire::nexus {
namespace {

constexpr const char* kNoPlane = "puts the sample in the plane of its detector, or gives its pixels no size";

std::optional<double> stated_length(const Entry& entry, const char* field) {
  return steady_value(entry.find(entry.detector, field), "m", entry.usual("m"));
}

std::optional<double> stated_centre(const Entry& entry, const char* field, std::optional<double> pixel_m) {
  const Id centre = entry.find(entry.detector, field);
  const std::vector<double> numbers = numbers_in(centre);
  if (numbers.empty()) return std::nullopt;
  const std::string unit = lowercase(hdf5::attribute_text(centre.get(), "units").value_or(entry.usual("px")));
  if ((unit.starts_with("pixel") || unit == "px") && is_steady(numbers)) return numbers.front();
  const auto length = steady_value(centre, "m");
  return length && pixel_m ? std::optional(*length / *pixel_m) : std::nullopt;
}

/// What the detector's own fields say, which is all that there is to say of one that faces the beam.
Placing stated_placing(const Entry& entry) {
  Placing place{.distance_m = stated_length(entry, "detector_distance"),
                .pixel_height_m = stated_length(entry, "y_pixel_size"),
                .pixel_width_m = stated_length(entry, "x_pixel_size")};
  if (!place.distance_m) place.distance_m = stated_length(entry, "distance");
  place.beam_row = stated_centre(entry, "beam_center_y", place.pixel_height_m);
  place.beam_column = stated_centre(entry, "beam_center_x", place.pixel_width_m);
  return place;
}

bool is_off_zero(std::span<const double> values) {
  return std::ranges::any_of(values, [](double value) { return value != 0; });
}

/// For a detector that all else says to face the beam. A module's chain has a polar angle in it.
void check_is_not_swung(const Entry& entry) {
  for (const std::string_view field : {"goniometer/two_theta", "transformations/two_theta", "polar_angle"}) {
    if (field == "polar_angle" && !entry.modules.empty()) continue;
    if (is_off_zero(numbers_in(entry.find(entry.detector, std::string(field)))))
      throw InputError(fmt::format("turns its detector by '{}', and does not say about what", field));
  }
}

/// One of a module's two directions: a pixel's step, and then what carries the module.
Chain pixel_chain(const Entry& entry, const std::string& module, const char* direction) {
  Chain chain = read_chain(entry.file, module, direction);
  if (chain.front().is_rotation || !is_steady(chain.front().values))
    throw InputError(fmt::format("has pixels of several sizes, or on a curve, in '{}'", module));
  // The one direction may be said to depend on the other.
  if (chain.size() > 1 && chain[1].name.ends_with("_pixel_direction")) chain.erase(chain.begin() + 1);
  // Or on nothing, as some Eigers have it.
  if (chain.size() == 1 && entry.has(module, "module_offset"))
    std::ranges::move(read_chain(entry.file, module, "module_offset"), std::back_inserter(chain));
  return chain;
}

LabVector step_of(const Chain& chain) {
  const Transformation& pixel = chain.front();
  return carry_direction(std::span(chain).subspan(1),
                         times(pixel.vector, pixel.values.front() / length_of(pixel.vector)));
}

/// The row and the column of a frame at which the module begins.
std::pair<double, double> origin_of_module(const Entry& entry, const std::string& module,
                                           const FrameFormat& format) {
  std::vector<double> origin = numbers_in(entry.find(module, "data_origin"));
  const std::vector<double> size = numbers_in(entry.find(module, "data_size"));
  const std::vector<double> stride = numbers_in(entry.find(module, "data_stride"));
  if (origin.size() < 2) origin.assign(2, 0);
  if (is_off_zero(std::span(origin).first(origin.size() - 2)) ||
      std::ranges::any_of(stride, [](double step) { return step != 1; }))
    throw InputError(fmt::format("has modules that are not side by side in a frame, such as '{}'", module));
  const double row = origin[origin.size() - 2];
  const double column = origin.back();
  const auto fits = [&](double rows, double columns) {
    return row + rows <= static_cast<double>(format.rows()) &&
           column + columns <= static_cast<double>(format.columns());
  };
  // Eigers have long given the width first.
  if (size.size() >= 2 && !fits(size[size.size() - 2], size.back()) &&
      (entry.modules.size() != 1 || !fits(size.back(), size[size.size() - 2])))
    throw InputError(
        fmt::format("has frames of {}, into which '{}' does not fit", to_string(format.shape), module));
  return {row, column};
}

/// That of a whole frame, if all its pixels went on as the module's do.
Geometry grid_of_module(const Entry& entry, const std::string& module, const FrameFormat& format) {
  const Chain fast = pixel_chain(entry, module, "fast_pixel_direction");
  const Chain slow = pixel_chain(entry, module, "slow_pixel_direction");
  if (step_of(fast)[2] == 0 && step_of(slow)[2] == 0) check_is_not_swung(entry);
  // An offset of the first pixel stands on either direction, or on both.
  const Chain& offset =
      length_of(fast.front().offset_m) > 0 || length_of(slow.front().offset_m) == 0 ? fast : slow;
  if (length_of(slow.front().offset_m) > 0 && slow.front().offset_m != offset.front().offset_m)
    throw InputError(fmt::format("gives two offsets for the first pixel of '{}'", module));
  Geometry grid{format.rows(), format.columns(),
                carry_point(std::span(offset).subspan(1), offset.front().offset_m), step_of(slow),
                step_of(fast)};
  const auto [row, column] = origin_of_module(entry, module, format);
  grid.corner = plus(grid.corner, plus(times(grid.row_step, -row), times(grid.column_step, -column)));
  return grid;
}

/// As nearly as numbers in single precision can say.
bool is_same_grid(const Geometry& one, const Geometry& other) {
  const double tolerance = 0.005 * length_of(one.column_step);
  for (const std::uint64_t row : {std::uint64_t{0}, one.rows}) {
    for (const std::uint64_t column : {std::uint64_t{0}, one.columns}) {
      const auto at = [&](const Geometry& grid) {
        return grid.at(static_cast<double>(row), static_cast<double>(column));
      };
      if (!(length_of(plus(at(one), times(at(other), -1))) <= tolerance)) return false;
    }
  }
  return true;
}

/// Some firmware leaves the beam centre out of the chain, and some points z at the source.
void mend_dectris_grid(const Entry& entry, Geometry& grid) {
  if (grid.row_step[2] != 0 || grid.column_step[2] != 0) return;
  grid.corner[2] = std::abs(grid.corner[2]);
  if (grid.corner[0] != 0 || grid.corner[1] != 0) return;
  const Placing stated = stated_placing(entry);
  grid.corner = plus(grid.corner, plus(times(grid.row_step, -stated.beam_row.value_or(0)),
                                       times(grid.column_step, -stated.beam_column.value_or(0))));
  if (grid.corner[2] == 0) grid.corner[2] = stated.distance_m.value_or(0);
}

Geometry grid_of_modules(const Entry& entry, const FrameFormat& format) {
  Geometry grid = grid_of_module(entry, entry.modules.front(), format);
  for (const std::string& module : std::span(entry.modules).subspan(1)) {
    if (!is_same_grid(grid, grid_of_module(entry, module, format)))
      throw InputError(fmt::format("has modules that are not on one flat grid, such as '{}'", module));
  }
  if (entry.is_dectris) mend_dectris_grid(entry, grid);
  return grid;
}

/// Before they had modules, Eigers gave the directions of a row and a column, and the first pixel's place.
/// Nothing if those are the usual ones.
std::optional<Geometry> turned_dectris_grid(const Entry& entry, const FrameFormat& format,
                                            const Placing& stated) {
  const std::vector<double> axes = numbers_in(entry.find(entry.detector, "geometry/orientation/value"));
  if (axes.empty() || axes == std::vector<double>{-1, 0, 0, 0, -1, 0}) return std::nullopt;
  const std::vector<double> corner =
      measured(entry.find(entry.detector, "geometry/translation/distances"), "m", entry.usual("m"));
  if (!entry.is_dectris || axes.size() != 6 || corner.size() != 3 || corner[2] <= 0)
    throw InputError("turns its detector by 'geometry/orientation', and leaves in doubt which way z points");
  return Geometry{format.rows(),
                  format.columns(),
                  {corner[0], corner[1], corner[2]},
                  times({axes[3], axes[4], axes[5]}, stated.pixel_height_m.value_or(0)),
                  times({axes[0], axes[1], axes[2]}, stated.pixel_width_m.value_or(0))};
}

void check_faces_the_beam(const Entry& entry) {
  check_is_not_swung(entry);
  for (const Transformation& step : chain_of_group(entry.file, entry.detector)) {
    if (!is_steady(step.values) || (step.is_rotation && is_off_zero(step.values)))
      throw InputError(
          fmt::format("moves or turns its detector by '{}', and has no module to say where "
                      "the pixels are",
                      step.name));
  }
}

}  // namespace

void describe_place(const Entry& entry, const FrameFormat& format, TextMap& attributes) {
  if (!entry.modules.empty()) {
    const Geometry grid = grid_of_modules(entry, format);
    if (grid.is_possible()) return grid.store(attributes);
    // A detector that was never told its distance has 0.
    const bool is_upright = grid.row_step[1] < 0 && grid.column_step[0] < 0 && grid.row_step[0] == 0 &&
                            grid.row_step[2] == 0 && grid.column_step[1] == 0 && grid.column_step[2] == 0;
    if (!is_upright) throw InputError(kNoPlane);
    return Placing::of(grid).apply_to(attributes, format);
  }
  const Placing stated = stated_placing(entry);
  if (const auto grid = turned_dectris_grid(entry, format, stated)) {
    if (!grid->is_possible()) throw InputError(kNoPlane);
    return grid->store(attributes);
  }
  Placing{.pixel_height_m = stated.pixel_height_m, .pixel_width_m = stated.pixel_width_m}.apply_to(attributes,
                                                                                                   format);
  check_faces_the_beam(entry);
  stated.apply_to(attributes, format);
}

}  // namespace framewire::nexus
