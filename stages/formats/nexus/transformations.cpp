#include "stages/formats/nexus/transformations.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "pipeline/base/core/text.h"
#include "stages/formats/hdf5/objects.h"

namespace framewire::nexus {
namespace {

bool are_finite(std::span<const double> numbers) {
  return std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); });
}

/// Zeros if it is absent.
LabVector vector_attribute(const Id& axis, const std::string& name, const char* attribute) {
  const std::vector<double> numbers = attribute_numbers(axis, attribute);
  if (numbers.size() == 3 && are_finite(numbers)) return {numbers[0], numbers[1], numbers[2]};
  if (numbers == std::vector{0.0} || hdf5::checked(H5Aexists(axis.get(), attribute)) == 0) return {};
  throw InputError(fmt::format("has no three numbers as the {} of '{}'", attribute, name));
}

Transformation read_transformation(const Id& axis, const std::string& name) {
  const std::string unit = hdf5::attribute_text(axis.get(), "units").value_or("");
  const std::string type = hdf5::attribute_text(axis.get(), "transformation_type").value_or("");
  if (!type.empty() && type != "rotation" && type != "translation")
    throw InputError(fmt::format("has '{}' as a {}, which is no rotation or translation", name, type));
  Transformation step{.name = name,
                      .is_rotation = type == "rotation" || (type.empty() && ratio_of_units(unit, "deg")),
                      .vector = vector_attribute(axis, name, "vector"),
                      .offset_m = vector_attribute(axis, name, "offset")};
  // One with neither only names a direction.
  step.values =
      type.empty() && unit.empty() ? std::vector{0.0} : measured(axis, step.is_rotation ? "deg" : "m");
  if (step.values.empty() || !are_finite(step.values))
    throw InputError(fmt::format("lacks numbers in '{}'", name));
  const double length = length_of(step.vector);
  if (length == 0 && (!is_steady(step.values) || step.values.front() != 0))
    throw InputError(fmt::format("gives no direction for '{}'", name));
  if (step.is_rotation && length > 0) step.vector = times(step.vector, 1 / length);
  if (length_of(step.offset_m) == 0) return step;
  const auto ratio = ratio_of_units(hdf5::attribute_text(axis.get(), "offset_units").value_or(unit), "m");
  if (!ratio) throw InputError(fmt::format("gives no unit of length for the offset of '{}'", name));
  step.offset_m = times(step.offset_m, *ratio);
  return step;
}

/// Some writers leave the first slash off an absolute name.
std::string name_of_axis(hid_t file, const std::string& group, const std::string& link) {
  for (const std::string& from : {group, std::string("/")}) {
    std::string name = std::filesystem::path(hdf5::name_in(from, link)).lexically_normal();
    if (is_dataset(hdf5::find_if_readable(file, name))) return name;
  }
  throw InputError(fmt::format("has no dataset '{}', on which something in '{}' depends", link, group));
}

double position_of(const Transformation& step) {
  if (!is_steady(step.values)) throw InputError(fmt::format("has a detector that moves, by '{}'", step.name));
  return step.values.front();
}

/// By Rodrigues's formula.
LabVector turned(const LabVector& point, const Transformation& step) {
  const double angle = position_of(step) * std::numbers::pi / 180;
  const LabVector& axis = step.vector;
  const LabVector across{axis[1] * point[2] - axis[2] * point[1], axis[2] * point[0] - axis[0] * point[2],
                         axis[0] * point[1] - axis[1] * point[0]};
  const double along = std::inner_product(axis.begin(), axis.end(), point.begin(), 0.0);
  return plus(plus(times(point, std::cos(angle)), times(across, std::sin(angle))),
              times(axis, along * (1 - std::cos(angle))));
}

}  // namespace

double length_of(const LabVector& vector) { return std::hypot(vector[0], vector[1], vector[2]); }

LabVector times(LabVector vector, double factor) {
  for (double& part : vector) part *= factor;
  return vector;
}

LabVector plus(LabVector one, const LabVector& other) {
  for (std::size_t i = 0; i < one.size(); ++i) one[i] += other[i];
  return one;
}

Chain read_chain(hid_t file, std::string group, std::string link) {
  constexpr std::size_t kLongestChain = 64;
  Chain chain;
  while (!link.empty() && link != ".") {
    const std::string name = name_of_axis(file, group, link);
    if (chain.size() == kLongestChain)
      throw InputError(fmt::format("has a chain of 'depends_on' with no end, through '{}'", name));
    const Id axis = hdf5::find_object(file, name);
    chain.push_back(read_transformation(axis, name));
    group = hdf5::group_of(name);
    link = hdf5::attribute_text(axis.get(), "depends_on").value_or("");
  }
  return chain;
}

Chain chain_of_group(hid_t file, const std::string& group) {
  const Id link = hdf5::find_object(file, hdf5::name_in(group, "depends_on"));
  return is_dataset(link) ? read_chain(file, group, std::string(trimmed(hdf5::dataset_text(link.get()))))
                          : Chain();
}

LabVector carry_point(std::span<const Transformation> chain, LabVector point) {
  for (const Transformation& step : chain) {
    point = step.is_rotation ? turned(point, step) : plus(point, times(step.vector, position_of(step)));
    point = plus(point, step.offset_m);
  }
  return point;
}

LabVector carry_direction(std::span<const Transformation> chain, LabVector direction) {
  for (const Transformation& step : chain) {
    if (step.is_rotation) direction = turned(direction, step);
  }
  return direction;
}

}  // namespace framewire::nexus
