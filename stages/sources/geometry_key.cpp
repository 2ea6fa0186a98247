#include "stages/sources/geometry_key.h"

#include <fmt/format.h>

#include "pipeline/base/core/text.h"
#include "stages/diffraction/experiment.h"
#include "stages/diffraction/placing.h"

namespace framewire {
namespace {

/// std::vector<double>, of one or two.
KeyKind pixel_size_kind() {
  const std::string description = "metres from 1e-9 to 0.01, such as 75e-6, or [x, y]";
  const KeyKind sizes = kinds::list_of<double>(description, kinds::number(1e-9, 0.01), false);
  return kinds::described({description,
                           [=](const Node& node) {
                             if (node.items.size() > 2) kinds::throw_expected(description, node);
                             return sizes.parse(node);
                           }},
                          description);
}

KeyKind material_kind() {
  const std::string description = "a material such as Si or CdTe";
  return {description, [description](const Node& node) {
            constexpr std::size_t kLongest = 64;
            const std::string_view name = trimmed(kinds::scalar_of(node, description));
            if (name.empty() || name.size() > kLongest) kinds::throw_expected(description, node);
            return std::any(std::string(name));
          }};
}

/// LabVector
KeyKind direction_kind() {
  const std::string description = "a direction [x, y, z], such as [0, 1, 0]";
  const KeyKind numbers = kinds::list_of<double>(description, kinds::number(-1e6, 1e6));
  return {description, [=](const Node& node) {
            const auto parts = std::any_cast<std::vector<double>>(numbers.parse(node));
            if (parts.size() != 3 || parts == std::vector<double>(3))
              kinds::throw_expected(description, node);
            return std::any(LabVector{parts[0], parts[1], parts[2]});
          }};
}

/// The limits catch millimetres, micrometres and electronvolts where they can.
std::vector<Key> geometry_facts() {
  return {{"distance_m", kinds::number(1e-6, 50), ""},
          {"beam_center_x", kinds::number(-1e6, 1e6), ""},
          {"beam_center_y", kinds::number(-1e6, 1e6), ""},
          {"pixel_size_m", pixel_size_kind(), ""},
          {"wavelength_angstrom", kinds::number(1e-3, 1e4), ""},
          {"energy_kev", kinds::number(1e-3, 1e3), ""},
          {"sensor_material", material_kind(), ""},
          {"sensor_thickness_m", kinds::number(1e-7, 0.02), ""},
          {"rotation_axis", direction_kind(), ""}};
}

Placing placing_of_key(const Options& key) {
  Placing place{key.find<double>("distance_m"), key.find<double>("beam_center_y"),
                key.find<double>("beam_center_x")};
  if (const auto sizes = key.find<std::vector<double>>("pixel_size_m")) {
    place.pixel_width_m = sizes->front();
    place.pixel_height_m = sizes->back();
  }
  return place;
}

}  // namespace

Key geometry_key() {
  const KeyKind facts = kinds::map_of(
      "{distance_m, beam_center_x, beam_center_y, pixel_size_m, wavelength_angstrom or energy_kev, "
      "sensor_material, sensor_thickness_m, rotation_axis}",
      geometry_facts());
  const auto parse = [facts](const Node& node) {
    std::any value = facts.parse(node);
    const auto& key = std::any_cast<const Options&>(value);
    if (key.given("wavelength_angstrom") && key.given("energy_kev"))
      throw InputError("'wavelength_angstrom' and 'energy_kev' say the same; leave one out");
    return value;
  };
  return {
      "geometry",
      {facts.description, parse},
      "An X-ray detector's place and beam, which travel with the stream. Each is optional, and goes before "
      "what a file or a detector says."};
}

void follow_geometry_key(TextMap& attributes, const Options& source, const FrameFormat& format) {
  const auto key = source.find<Options>("geometry");
  if (!key) return;
  if (const auto wavelength = key->find<double>("wavelength_angstrom"))
    set_number(attributes, kWavelengthAttribute, *wavelength);
  if (const auto energy = key->find<double>("energy_kev"))
    set_number(attributes, kWavelengthAttribute, kKevAngstroms / *energy);
  if (const auto material = key->find<std::string>("sensor_material"))
    attributes[kSensorMaterialAttribute] = *material;
  if (const auto thickness = key->find<double>("sensor_thickness_m"))
    set_number(attributes, kSensorThicknessAttribute, *thickness);
  if (const auto axis = key->find<LabVector>("rotation_axis"))
    attributes[kScanVectorAttribute] = fmt::format("{}", fmt::join(*axis, " "));
  if (!format.shape.empty())
    blaming_key("geometry", [&] { placing_of_key(*key).apply_to(attributes, format); });
}

std::vector<std::string> keys_for_geometry(const TextMap& attributes, const FrameFormat& format) {
  if (Geometry::find(attributes, format)) return {};
  const Placing known = Placing::find(attributes, format);
  std::vector<std::string> keys;
  if (!known.distance_m) keys.emplace_back("distance_m");
  if (!known.beam_column) keys.emplace_back("beam_center_x");
  if (!known.beam_row) keys.emplace_back("beam_center_y");
  if (!known.pixel_height_m || !known.pixel_width_m) keys.emplace_back("pixel_size_m");
  return keys;
}

}  // namespace framewire
