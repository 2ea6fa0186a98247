#include "stages/formats/nexus/scan.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "stages/diffraction/experiment.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/nexus/sample_axes.h"
#include "stages/formats/nexus/transformations.h"

namespace framewire::nexus {
namespace {

/// A scan that was stopped has more values than frames.
FieldSeries series_of(Field field, const std::string& name, const std::vector<double>& values, Range chosen) {
  if (is_steady(values)) return {field, {Number(values.front()).as(field.dtype)}};
  if (values.size() < chosen.end())
    throw InputError(fmt::format("has {} frames, and {} numbers in '{}'", chosen.end(), values.size(), name));
  FieldSeries series{std::move(field)};
  for (const double value : std::span(values).subspan(chosen.first, chosen.count))
    series.numbers.push_back(Number(value).as(series.field.dtype));
  return series;
}

/// How far it turns during a frame, if the file says.
std::optional<double> increment_of(const Entry& entry, const Transformation& axis) {
  const auto beside = [&](const char* suffix) {
    const std::string unit =
        hdf5::attribute_text(entry.find("/", axis.name).get(), "units").value_or(entry.usual("deg"));
    std::vector<double> values = measured(entry.find("/", axis.name + suffix), "deg", unit.c_str());
    return !values.empty() && std::isfinite(values.front()) ? std::optional(values.front()) : std::nullopt;
  };
  for (const char* suffix : {"_increment_set", "_increment", "_range_average"}) {
    if (const auto increment = beside(suffix); increment.value_or(0) != 0) return increment;
  }
  const auto end = beside("_end");
  return end ? std::optional(*end - axis.values.front()) : std::nullopt;
}

/// From each of several angles to the next, if that is always the same.
std::optional<double> even_step_of(std::span<const double> angles) {
  const double step = (angles.back() - angles.front()) / static_cast<double>(angles.size() - 1);
  const auto is_uneven = [&](double one, double next) {
    return !(std::abs(next - one - step) <= 0.01 * std::abs(step));
  };
  return std::ranges::adjacent_find(angles, is_uneven) == angles.end() ? std::optional(step) : std::nullopt;
}

/// The rotation that moves, else one that would if there were more frames, else the first.
Chain::iterator find_scan_axis(const Entry& entry, Chain& axes) {
  auto found = std::ranges::find_if(
      axes, [](const Transformation& axis) { return axis.is_rotation && !is_steady(axis.values); });
  if (found != axes.end()) return found;
  found = std::ranges::find_if(axes, [&](const Transformation& axis) {
    return axis.is_rotation && axis.values.size() == 1 && increment_of(entry, axis).value_or(0) != 0;
  });
  return found != axes.end() ? found : std::ranges::find_if(axes, &Transformation::is_rotation);
}

/// DECTRIS's, which have no directions and no order.
Chain unchained_axes(const Entry& entry) {
  Chain axes;
  for (const char* name : {"omega", "phi", "kappa", "chi"}) {
    const std::string member = std::string("goniometer/") + name;
    std::vector<double> values = measured(entry.find(entry.sample, member), "deg", entry.usual("deg"));
    if (!values.empty() && std::ranges::all_of(values, [](double value) { return std::isfinite(value); }))
      axes.push_back({hdf5::name_in(entry.sample, member), true, std::move(values)});
  }
  return axes;
}

void describe_scan_axis(const Entry& entry, Transformation& axis, Range chosen, TextMap& attributes) {
  attributes[kScanAxisAttribute] = valid_name(hdf5::member_of(axis.name));
  if (length_of(axis.vector) > 0)
    attributes[kScanVectorAttribute] = fmt::format("{}", fmt::join(axis.vector, " "));
  const auto increment = increment_of(entry, axis);
  if (!is_steady(axis.values)) {
    const double first_step = axis.values[1] - axis.values[0];
    if (const auto step = increment ? increment : even_step_of(axis.values))
      set_number(attributes, kScanIncrementAttribute,
                 first_step != 0 ? std::copysign(*step, first_step) : *step);
    return;
  }
  // One angle stands for all frames. Only DECTRIS's may be just the first's.
  if (!increment || axis.values.size() > 1 || (chosen.end() > 1 && !entry.is_dectris)) return;
  set_number(attributes, kScanIncrementAttribute, *increment);
  for (std::uint64_t i = 1; i < chosen.end(); ++i)
    axis.values.push_back(axis.values.front() + static_cast<double>(i) * *increment);
}

void describe_axes(const Entry& entry, Chain axes, bool are_chained, Range chosen, ArrayFacts& frames) {
  const auto scanned = find_scan_axis(entry, axes);
  TextMap attributes;
  std::vector<FieldSeries> series;
  std::vector<SampleAxis> described;
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    SampleAxis one{valid_name(hdf5::member_of(axis->name)), axis->is_rotation, axis->vector, axis->offset_m};
    while (std::ranges::count(described, one.name, &SampleAxis::name) > 0) one.name += '_';
    if (axis == scanned) describe_scan_axis(entry, *axis, chosen, attributes);
    if (axis == scanned || !is_steady(axis->values)) {
      one.field = axis == scanned ? kAngleField : kSampleFieldPrefix + one.name;
      series.push_back(series_of({one.field, DType::f64, axis->is_rotation ? "deg" : "m"}, axis->name,
                                 axis->values, chosen));
    } else {
      one.value = axis->values.front();
      if (axis->is_rotation) set_number(attributes, kStillAxisPrefix + one.name, one.value);
    }
    described.push_back(std::move(one));
  }
  if (are_chained) store_sample_axes(attributes, described);
  frames.attributes.merge(attributes);
  std::ranges::move(series, std::back_inserter(frames.series));
}

/// One that NXtomo keeps by name.
void add_named_series(const Entry& entry, const std::string& group, const char* member, const Field& field,
                      Range chosen, ArrayFacts& frames) {
  entry.attempt(field.name.c_str(), [&] {
    const Id dataset = entry.find(group, member);
    const std::vector<double> values =
        field.unit.empty() ? numbers_in(dataset)
                           : measured(dataset, field.unit.c_str(), field.unit == "deg" ? "deg" : "");
    if (!values.empty())
      frames.series.push_back(series_of(field, hdf5::name_in(group, member), values, chosen));
  });
}

}  // namespace

void describe_scan(const Entry& entry, Range chosen, ArrayFacts& frames) {
  if (entry.has(entry.detector, kImageKeyField) ||
      (entry.has(entry.sample, "rotation_angle") && !entry.has(entry.sample, "depends_on"))) {
    add_named_series(entry, entry.sample, "rotation_angle", {kAngleField, DType::f64, "deg"}, chosen, frames);
    for (const char* key : kImageKeyFields)
      add_named_series(entry, entry.detector, key, {key, DType::i64}, chosen, frames);
    for (const char* axis : kTomoTranslations) {
      add_named_series(entry, entry.sample, axis, {kSampleFieldPrefix + std::string(axis), DType::f64, "m"},
                       chosen, frames);
    }
    return;
  }
  if (entry.sample.empty()) return;
  Chain chain;
  entry.attempt("goniometer", [&] { chain = chain_of_group(entry.file, entry.sample); });
  entry.attempt(kAngleField, [&] {
    const auto moves = [](const Transformation& axis) { return !is_steady(axis.values); };
    Chain loose = std::ranges::any_of(chain, moves) ? Chain() : unchained_axes(entry);
    const bool is_chained = !chain.empty() && std::ranges::none_of(loose, moves);
    describe_axes(entry, std::move(is_chained ? chain : loose), is_chained, chosen, frames);
  });
}

}  // namespace framewire::nexus
