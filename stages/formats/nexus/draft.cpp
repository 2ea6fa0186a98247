#include "stages/formats/nexus/draft.h"

#include <fmt/core.h>

#include <cmath>

#include "framewire/invalid_pixels.h"
#include "pipeline/base/core/text.h"
#include "stages/diffraction/experiment.h"
#include "stages/diffraction/placing.h"
#include "stages/formats/nexus/carried.h"

namespace framewire::nexus {
namespace {

std::string absolute_name(const std::string& name) { return name.starts_with('/') ? name : "/entry/" + name; }

/// It keeps what was carried over in it.
void need_group(Draft& draft, const std::string& name, const char* nexus_class) {
  Item& group = draft.tree[name];
  group.value.reset();
  group.attributes["NX_class"] = nexus_class;
}

void name_group(Draft& draft, const std::string& group, const std::string& otherwise) {
  const auto label = draft.stream.metadata.find(group);
  const auto carried = draft.tree.find(group + "/name");
  if (label != draft.stream.metadata.end()) return draft.put(group + "/name", {label->second});
  if (carried == draft.tree.end() || !carried->second.value) draft.put(group + "/name", {otherwise});
}

void add_beam(Draft& draft) {
  const auto wavelength = number_in(draft.stream.attributes, kWavelengthAttribute);
  if (!(wavelength > 0)) return;
  need_group(draft, "instrument/beam", "NXbeam");
  // With these, readers would take the wavelength for a spectrum.
  for (const char* name :
       {"instrument/beam/incident_wavelength_weights", "instrument/beam/incident_wavelength_weight"})
    erase_branch(draft.tree, name);
  draft.put("instrument/beam/incident_wavelength", Item::quantity(*wavelength, "angstrom"));
  draft.put("instrument/beam/incident_energy", Item::quantity(kKevAngstroms / *wavelength, "keV"));
}

void add_sensor(Draft& draft) {
  const TextMap& attributes = draft.stream.attributes;
  for (const auto& [member, attribute] : {std::pair("/description", kDetectorDescriptionAttribute),
                                          {"/serial_number", kDetectorSerialAttribute},
                                          {"/sensor_material", kSensorMaterialAttribute}}) {
    if (const std::string_view text = text_in(attributes, attribute); !text.empty())
      draft.put(kDetectorGroup + std::string(member), {text});
  }
  draft.put_in_detector("sensor_thickness", number_in(attributes, kSensorThicknessAttribute), "m");
  draft.put_in_detector("threshold_energy", number_in(attributes, kThresholdsAttribute), "eV");
  for (const auto& [member, attribute] :
       {std::pair("count_time", kCountTimeAttribute), {"frame_time", kFrameTimeAttribute}}) {
    if (const auto time = number_in(attributes, attribute))
      draft.put_in_detector(member, *time * draft.frames_in_each(), "s");
  }
  const Placing place = Placing::find(attributes, draft.stream.format);
  draft.put_in_detector("x_pixel_size", place.pixel_width_m, "m");
  draft.put_in_detector("y_pixel_size", place.pixel_height_m, "m");
  draft.put_in_detector("distance", place.distance_m, "m");
  draft.put_in_detector("beam_center_x", place.beam_column, "pixel");
  draft.put_in_detector("beam_center_y", place.beam_row, "pixel");
}

/// NeXus has only a range for the values that are data.
template <class Pixel>
void add_trusted_range(Draft& draft, const InvalidRule& rule) {
  constexpr bool kIsWhole = std::is_integral_v<Pixel>;
  auto low = static_cast<double>(std::numeric_limits<Pixel>::lowest());
  auto high = static_cast<double>(std::numeric_limits<Pixel>::max());
  const auto put = [&](const char* member, double value) {
    draft.put(kDetectorGroup + std::string(member),
              {kIsWhole ? Value(Number(value).as<Pixel>()) : Value(value)});
  };
  if (rule.below) low = std::max(low, kIsWhole ? std::ceil(*rule.below) : *rule.below);
  if (rule.at_least)
    high =
        std::min(high, kIsWhole ? std::ceil(*rule.at_least) - 1 : std::nextafter(*rule.at_least, -INFINITY));
  if (kIsWhole && rule.equal == high) {
    --high;
  } else if (kIsWhole && rule.equal == low) {
    ++low;
  } else if (rule.equal >= low && rule.equal <= high) {
    draft.warnings.push_back(fmt::format(
        "NeXus cannot say that pixels of {} are invalid, so other programs will take them for data; if all "
        "that are negative are, give the source 'invalid: negative'",
        *rule.equal));
  }
  // Readers that make signed numbers of unsigned ones need the 0.
  if (low > std::numeric_limits<Pixel>::lowest() || std::is_unsigned_v<Pixel>) put("/underload_value", low);
  if (high < static_cast<double>(std::numeric_limits<Pixel>::max())) put("/saturation_value", high);
}

}  // namespace

Draft::Draft(const StreamInfo& described)
    : stream(described), tree(carried_for(stream.attributes, stream.format)) {
  need_group(*this, "instrument", "NXinstrument");
  need_group(*this, kDetectorGroup, "NXdetector");
  need_group(*this, "sample", "NXsample");
  need_group(*this, "source", "NXsource");
  name_group(*this, "instrument", "unknown");
  name_group(*this, "source", "unknown");
  name_group(*this, "sample", stream.name);
  for (const char* member : {"/pixel_mask", "/saturation_value", "/underload_value"})
    erase_branch(tree, kDetectorGroup + std::string(member));
  add_beam(*this);
  add_sensor(*this);
  visit_component(stream.format.dtype, [&]<class Pixel>(Pixel) {
    add_trusted_range<Pixel>(*this, InvalidRule::find(stream.attributes));
  });
}

void Draft::put(const std::string& name, Item item) {
  erase_branch(tree, name);
  tree[name] = std::move(item);
}

void Draft::put_in_detector(const char* member, std::optional<double> value, const char* unit) {
  if (value) put(fmt::format("{}/{}", kDetectorGroup, member), Item::quantity(*value, unit));
}

void Draft::add_column(const std::string& name, DType dtype,
                       std::function<Number(const FrameStamp&)> value_of,
                       std::map<std::string, Value> attributes) {
  erase_branch(tree, name);
  columns.push_back({absolute_name(name), dtype, std::move(value_of)});
  attributes_of[absolute_name(name)] = std::move(attributes);
}

void Draft::link(const std::string& from, const std::string& to, const std::string& target) {
  erase_branch(tree, to);
  links.emplace_back(absolute_name(from), absolute_name(to));
  attributes_of[absolute_name(from)]["target"] = absolute_name(target);
}

std::function<double(const FrameStamp&)> Draft::field_in(const std::string& name, const char* unit) const {
  const auto place = find_field(stream.fields, name);
  if (!place) return nullptr;
  const std::string& own = stream.fields[*place].unit;
  const auto ratio = ratio_of_units(own.empty() ? unit : own, unit);
  if (!ratio)
    throw InputError(
        fmt::format("the field '{}' is in '{}', which cannot be turned into {}; correct its unit", name,
                    printable(own), unit));
  return [place = *place, ratio = *ratio](const FrameStamp& frame) {
    return frame.fields[place].as<double>() * ratio;
  };
}

std::function<double(const FrameStamp&)> Draft::starting_angle() const {
  auto angle = field_in(kAngleField, "deg");
  const auto summed = find_field(stream.fields, kSummedField);
  const double increment = number_in(stream.attributes, kScanIncrementAttribute).value_or(0);
  if (!angle || !summed) return angle;
  // A sum has the fields of its last frame.
  return [angle = std::move(angle), summed = *summed, increment](const FrameStamp& frame) {
    return angle(frame) - (frame.fields[summed].as<double>() - 1) * increment;
  };
}

double Draft::frames_in_each() const { return number_in(stream.attributes, kFullSumAttribute).value_or(1); }

}  // namespace framewire::nexus
