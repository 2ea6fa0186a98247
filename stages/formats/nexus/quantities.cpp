#include "stages/formats/nexus/quantities.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "pipeline/base/core/text.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/hdf5/storage.h"

namespace framewire::nexus {
namespace {

enum class Measure : std::uint8_t { length, angle, time, energy };

struct KnownUnit {
  /// With spaces between them. Those of over four letters may be plural, and in any case.
  std::string_view names;
  Measure measure;
  double size;
};

constexpr double kRadianDegrees = 180 / std::numbers::pi;

constexpr std::array kKnownUnits{
    KnownUnit{"m meter metre", Measure::length, 1},
    KnownUnit{"cm centimeter centimetre", Measure::length, 1e-2},
    KnownUnit{"mm millimeter millimetre", Measure::length, 1e-3},
    KnownUnit{"um \u00b5m \u03bcm micron micrometer micrometre", Measure::length, 1e-6},
    KnownUnit{"nm nanometer nanometre", Measure::length, 1e-9},
    KnownUnit{"angstrom angstroem A Ang \u00c5 \u212b", Measure::length, 1e-10},
    KnownUnit{"pm picometer picometre", Measure::length, 1e-12},
    KnownUnit{"deg Deg degs degree \u00b0", Measure::angle, 1},
    KnownUnit{"rad radian", Measure::angle, kRadianDegrees},
    KnownUnit{"mrad milliradian", Measure::angle, kRadianDegrees * 1e-3},
    KnownUnit{"s sec second", Measure::time, 1},
    KnownUnit{"ms millisecond", Measure::time, 1e-3},
    KnownUnit{"us \u00b5s \u03bcs microsecond", Measure::time, 1e-6},
    KnownUnit{"ns nanosecond", Measure::time, 1e-9},
    KnownUnit{"eV ev electronvolt electron_volt", Measure::energy, 1},
    KnownUnit{"keV kev KeV kiloelectronvolt kiloelectron_volt", Measure::energy, 1e3}};

const KnownUnit* unit_named(std::string_view written) {
  std::string name(written);
  if (name.size() > 4) name = lowercase(name);
  if (name.size() > 4 && name.ends_with('s')) name.pop_back();
  const auto* found = std::ranges::find_if(kKnownUnits, [&](const KnownUnit& unit) {
    return std::ranges::count(split(unit.names, ' '), name) > 0;
  });
  return found != kKnownUnits.end() ? found : nullptr;
}

bool is_number_type(const Id& type) {
  const H5T_class_t kind = H5Tget_class(type.get());
  return kind == H5T_INTEGER || kind == H5T_FLOAT;
}

}  // namespace

std::optional<double> ratio_of_units(std::string_view from, std::string_view to) {
  const KnownUnit* given = unit_named(from);
  const KnownUnit* wanted = unit_named(to);
  if (given == nullptr || wanted == nullptr || given->measure != wanted->measure) return std::nullopt;
  return given->size / wanted->size;
}

void read_whole(const Id& dataset, hid_t type, void* to) {
  const std::string name = hdf5::name_of_object(dataset.get());
  hdf5::Storage storage;
  if (const hdf5::Shortfall lack = check_storage(dataset.get(), name, storage); !lack.why.empty())
    throw InputError(lack.why);
  if (storage.has_raw_files) throw InputError(fmt::format("keeps '{}' in a raw file", name));
  const hdf5::ExpectedChunks expected(storage.chunks);
  hdf5::checked(H5Dread(dataset.get(), type, H5S_ALL, H5S_ALL, H5P_DEFAULT, to));
}

std::vector<double> numbers_in(const Id& dataset) {
  if (!is_dataset(dataset) || !is_number_type(hdf5::owned(H5Dget_type(dataset.get())))) return {};
  const hssize_t count = H5Sget_simple_extent_npoints(hdf5::owned(H5Dget_space(dataset.get())).get());
  if (count < 0 || count > kMostNumbers)
    throw InputError(
        fmt::format("has over {} numbers in '{}'", kMostNumbers, hdf5::name_of_object(dataset.get())));
  std::vector<double> numbers(static_cast<std::size_t>(count));
  if (count > 0) read_whole(dataset, H5T_NATIVE_DOUBLE, numbers.data());
  return numbers;
}

std::vector<double> attribute_numbers(const Id& object, const char* name) {
  constexpr hssize_t kMostInAttribute = 64;
  if (hdf5::checked(H5Aexists(object.get(), name)) == 0) return {};
  const Id attribute = hdf5::owned(H5Aopen(object.get(), name, H5P_DEFAULT));
  const hssize_t count = H5Sget_simple_extent_npoints(hdf5::owned(H5Aget_space(attribute.get())).get());
  if (!is_number_type(hdf5::owned(H5Aget_type(attribute.get()))) || count <= 0 || count > kMostInAttribute)
    return {};
  std::vector<double> numbers(static_cast<std::size_t>(count));
  hdf5::checked(H5Aread(attribute.get(), H5T_NATIVE_DOUBLE, numbers.data()));
  return numbers;
}

std::vector<double> measured(const Id& dataset, const char* unit, const char* usual) {
  std::vector<double> numbers = numbers_in(dataset);
  if (std::ranges::all_of(numbers, [](double number) { return number == 0; })) return numbers;
  std::string stated = hdf5::attribute_text(dataset.get(), "units").value_or("");
  // ESRF's files had this name for it.
  if (stated.empty()) stated = hdf5::attribute_text(dataset.get(), "unit").value_or("");
  const auto ratio = ratio_of_units(stated.empty() ? usual : stated, unit);
  const std::string name = hdf5::name_of_object(dataset.get());
  if (!ratio && stated.empty()) throw InputError(fmt::format("gives no unit for '{}'", name));
  if (!ratio)
    throw InputError(fmt::format("has '{}' in '{}', which cannot be turned into {}", name, stated, unit));
  for (double& number : numbers) number *= *ratio;
  return numbers;
}

bool is_steady(std::span<const double> values) {
  return std::ranges::all_of(values, [&](double value) { return value == values.front(); });
}

std::optional<double> steady_value(const Id& dataset, const char* unit, const char* usual) {
  const std::vector<double> values = measured(dataset, unit, usual);
  if (std::ranges::none_of(values, [](double value) { return std::isfinite(value); })) return std::nullopt;
  if (!is_steady(values))
    throw InputError(fmt::format("has several values in '{}'", hdf5::name_of_object(dataset.get())));
  return values.front();
}

}  // namespace framewire::nexus
