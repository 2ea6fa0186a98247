#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "framewire/invalid_pixels.h"
#include "pipeline/base/core/text.h"
#include "stages/diffraction/experiment.h"
#include "stages/formats/nexus/draft.h"
#include "stages/formats/nexus/sample_axes.h"
#include "stages/formats/nexus/transformations.h"
#include "stages/sources/geometry_key.h"

namespace framewire::nexus {
namespace {

std::map<std::string, Value> axis_attributes(const SampleAxis& axis, const std::string& depends_on) {
  return {{"transformation_type", axis.is_rotation ? "rotation" : "translation"},
          {"units", axis.is_rotation ? "deg" : "m"},
          {"vector", axis.vector},
          {"offset", axis.offset_m},
          {"offset_units", "m"},
          {"depends_on", depends_on}};
}

/// As a length and a direction, since not every reader heeds an offset.
Item translation_by(const LabVector& shift, const std::string& depends_on) {
  const double length = length_of(shift);
  // Adding 0 turns -0 into 0.
  const LabVector direction = length > 0 ? plus(times(shift, 1 / length), {}) : LabVector{1, 0, 0};
  return {length, axis_attributes({.is_rotation = false, .vector = direction}, depends_on)};
}

void add_module(Draft& draft, const Geometry& geometry) {
  const std::string stage = "instrument/detector/transformations/translation";
  const std::string module = "instrument/detector/module";
  draft.put("instrument/detector/transformations", Item::group("NXtransformations"));
  draft.put(stage, translation_by({0, 0, geometry.corner[2]}, "."));
  draft.put("instrument/detector/depends_on", {"/entry/" + stage});
  draft.put(module, Item::group("NXdetector_module"));
  draft.put(module + "/data_origin", {Shape(draft.stream.format.shape.size())});
  draft.put(module + "/data_size", {draft.stream.format.shape});
  draft.put(module + "/module_offset",
            translation_by({geometry.corner[0], geometry.corner[1], 0}, "/entry/" + stage));
  const std::string offset = "/entry/" + module + "/module_offset";
  draft.put(module + "/fast_pixel_direction", translation_by(geometry.column_step, offset));
  draft.put(module + "/slow_pixel_direction", translation_by(geometry.row_step, offset));
}

/// By the depth DIALS knows that the top values are marks, and it takes no u32 without.
void add_bit_depth(Draft& draft) {
  const DTypeTraits& type = traits_of(draft.stream.format.dtype);
  const bool has_marks = InvalidRule::find(draft.stream.attributes).equal ==
                         InvalidRule::marks_of(draft.stream.format.dtype).equal;
  if (type.kind == NumberKind::floating) return;
  const std::size_t bits = 8 * type.component_bytes;
  draft.put("instrument/detector/bit_depth_image", {bits});
  if (type.kind == NumberKind::unsigned_integer && (bits == 32 || (has_marks && bits < 32)))
    draft.put("instrument/detector/bit_depth_readout", {bits});
}

/// As DECTRIS's FileWriter has them.
void add_channels(Draft& draft) {
  const std::vector<std::string> energies =
      split(text_in(draft.stream.attributes, kThresholdsAttribute), ' ');
  if (draft.stream.format.planes() == 1) return;
  draft.warnings.emplace_back(
      "DIALS takes only frames of one plane; for it, choose one 'channel' at the source");
  Value list = Value::array();
  for (const std::string& energy : energies) list.push_back(parse_number(energy).value_or(0));
  if (list.size() == draft.stream.format.planes())
    draft.put("instrument/detector/threshold_energy", {list, {{"units", "eV"}}});
}

/// NXmx requires them. But they bear on no pixel, so frames are not refused for their sake.
void need_sensor(Draft& draft) {
  std::vector<std::string> keys;
  if (!draft.stream.attributes.contains(kSensorMaterialAttribute)) {
    draft.put("instrument/detector/sensor_material", {"unknown"});
    keys.emplace_back("sensor_material: ...");
  }
  if (!number_in(draft.stream.attributes, kSensorThicknessAttribute)) {
    draft.put_in_detector("sensor_thickness", 0.0, "m");
    keys.emplace_back("sensor_thickness_m: ...");
  }
  if (keys.empty()) return;
  draft.warnings.push_back(
      fmt::format("the sensor is not known, and DIALS needs its material and thickness; give the source "
                  "'geometry: {{{}}}'",
                  join(keys, ", ")));
}

/// Those of the file that the stream came from, or else the one that it has an angle for.
std::vector<SampleAxis> axes_of_sample(Draft& draft) {
  const TextMap& attributes = draft.stream.attributes;
  std::vector<SampleAxis> axes = find_sample_axes(attributes);
  for (const SampleAxis& axis : axes) {
    if (axis.field.empty() || find_field(draft.stream.fields, axis.field)) continue;
    draft.warnings.push_back(fmt::format("the goniometer is left out, as the stream has lost the field '{}'",
                                         printable(axis.field)));
    return {};
  }
  if (!find_field(draft.stream.fields, kAngleField)) return axes;
  auto scanned = std::ranges::find(axes, kAngleField, &SampleAxis::field);
  if (scanned == axes.end()) {
    const std::string name(text_in(attributes, kScanAxisAttribute));
    // The direction is the one that DECTRIS and DIALS take when they are not told.
    scanned = axes.insert(
        axes.begin(), {.name = name.empty() ? "omega" : name, .vector = {-1, 0, 0}, .field = kAngleField});
  }
  if (const LabVector told = vector_in(attributes, kScanVectorAttribute); length_of(told) > 0)
    scanned->vector = times(told, 1 / length_of(told));
  // DIALS 3.26 fails on a scan that runs backwards, unless there is a second axis.
  if (number_in(attributes, kScanIncrementAttribute).value_or(0) < 0 &&
      std::ranges::count_if(axes, &SampleAxis::is_rotation) == 1)
    axes.push_back({.name = "mount", .vector = {0, 0, 1}});
  return axes;
}

void add_scan_axis(Draft& draft, const std::string& name, std::map<std::string, Value> attributes) {
  draft.add_column(name, DType::f64, draft.starting_angle(), std::move(attributes));
  const auto increment = number_in(draft.stream.attributes, kScanIncrementAttribute);
  if (!increment) return;
  draft.put(name + "_increment_set", Item::quantity(*increment * draft.frames_in_each(), "deg"));
  // DIALS takes the widths from the ends, and then never looks at the steps between frames, so it would not
  // see a gap. Only a lone frame needs its end.
  if (draft.stream.expected_frames != 1U) return;
  draft.add_column(name + "_end", DType::f64,
                   [angle = draft.field_in(kAngleField, "deg"), by = *increment](const FrameStamp& frame) {
                     return angle(frame) + by;
                   },
                   {{"units", "deg"}});
}

void add_axis(Draft& draft, const SampleAxis& axis, const std::string& name, const std::string& depends_on,
              bool is_first) {
  std::map<std::string, Value> attributes = axis_attributes(axis, depends_on);
  if (axis.field == kAngleField) return add_scan_axis(draft, name, std::move(attributes));
  if (!axis.field.empty())
    return draft.add_column(name, DType::f64, draft.field_in(axis.field, axis.is_rotation ? "deg" : "m"),
                            std::move(attributes));
  // Where nothing moves, DIALS counts the frames by the first.
  if (is_first)
    return draft.add_column(
        name, DType::f64, [value = axis.value](const FrameStamp&) { return value; }, std::move(attributes));
  draft.put(name, {axis.value, std::move(attributes)});
}

void add_goniometer(Draft& draft) {
  const std::vector<SampleAxis> axes = axes_of_sample(draft);
  erase_branch(draft.tree, "sample/transformations");
  if (!axes.empty()) draft.put("sample/transformations", Item::group("NXtransformations"));
  std::set<std::string> names;
  std::string depends_on = ".";
  for (std::size_t i = axes.size(); i-- > 0;) {
    std::string name = valid_name(axes[i].name);
    while (name.ends_with("_end") || name.ends_with("_increment_set") || !names.insert(name).second)
      name += '_';
    add_axis(draft, axes[i], "sample/transformations/" + name, depends_on, i == 0);
    depends_on = "/entry/sample/transformations/" + name;
  }
  draft.put("sample/depends_on", {depends_on});
  // With no direction they cannot be in the chain.
  for (const auto& [axis, text] : attributes_under(draft.stream.attributes, kStillAxisPrefix)) {
    const auto angle = parse_number(text);
    if (!angle || names.contains(valid_name(axis))) continue;
    draft.tree["sample/goniometer"] = Item::group("NXcollection");
    draft.put("sample/goniometer/" + valid_name(axis), Item::quantity(*angle, "deg"));
  }
}

}  // namespace

void draft_nxmx(Draft& draft) {
  const StreamInfo& stream = draft.stream;
  if (stream.format.shape.size() < 2 || stream.format.shape.size() > 3 ||
      traits_of(stream.format.dtype).complex)
    throw InputError(
        fmt::format("NXmx holds a detector's images, and these frames are {}; leave this out, or "
                    "name an earlier step in 'from'",
                    to_string(stream.format.with(Codec::none))));
  std::vector<std::string> keys = keys_for_geometry(stream.attributes, stream.format);
  if (!(number_in(stream.attributes, kWavelengthAttribute) > 0)) keys.emplace_back("wavelength_angstrom");
  if (!keys.empty()) {
    draft.lacks.push_back(
        fmt::format("NXmx needs the detector's place and the wavelength; give the source "
                    "'geometry: {{{}: ...}}'",
                    join(keys, ": ..., ")));
  }
  if (const auto geometry = Geometry::find(stream.attributes, stream.format)) add_module(draft, *geometry);
  draft.link("data/data", "instrument/detector/data", "data/data");
  add_bit_depth(draft);
  add_channels(draft);
  need_sensor(draft);
  add_goniometer(draft);
  if (stream.gated && draft.frames_in_each() == 1 &&
      number_in(stream.attributes, kScanIncrementAttribute).value_or(0) != 0)
    draft.warnings.emplace_back(
        "frames of a rotation may be vetoed. Each keeps its own angle, but DIALS and XDS count on there "
        "being no gaps");
}

}  // namespace framewire::nexus
