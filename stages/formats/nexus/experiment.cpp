#include "stages/formats/nexus/experiment.h"

#include <fmt/format.h>

#include "pipeline/base/core/log.h"
#include "pipeline/base/core/text.h"
#include "stages/diffraction/experiment.h"
#include "stages/formats/hdf5/find_detector.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/nexus/carried.h"
#include "stages/formats/nexus/detector_place.h"
#include "stages/formats/nexus/scan.h"

namespace framewire::nexus {
namespace {

std::optional<double> wavelength_in(const Entry& entry, const std::string& group, const char* wavelength,
                                    const char* energy) {
  const auto stated = steady_value(entry.find(group, wavelength), "angstrom", entry.usual("angstrom"));
  if (stated > 0) return stated;
  const auto kev = steady_value(entry.find(group, energy), "keV", entry.usual("eV"));
  return kev > 0 ? std::optional(kKevAngstroms / *kev) : std::nullopt;
}

void describe_beam(const Entry& entry, TextMap& attributes) {
  auto wavelength = wavelength_in(entry, entry.beam, "incident_wavelength", "incident_energy");
  if (!wavelength && !entry.instrument.empty()) {
    const auto others = hdf5::groups_in(entry.file, entry.instrument, "NXmonochromator");
    if (others.size() == 1) wavelength = wavelength_in(entry, others.front(), "wavelength", "energy");
  }
  if (wavelength) set_number(attributes, kWavelengthAttribute, *wavelength);
}

void describe_sensor(const Entry& entry, TextMap& attributes) {
  // They must fit in a hello.
  constexpr std::size_t kLongestText = 200;
  for (const auto& [field, attribute] : {std::pair("description", kDetectorDescriptionAttribute),
                                         {"serial_number", kDetectorSerialAttribute},
                                         {"detector_number", kDetectorSerialAttribute},
                                         {"sensor_material", kSensorMaterialAttribute}}) {
    const Id dataset = hdf5::find_if_readable(entry.file, hdf5::name_in(entry.detector, field));
    const std::string text(is_dataset(dataset) ? trimmed(hdf5::dataset_text(dataset.get())) : "");
    if (!text.empty() && text.size() <= kLongestText) attributes.try_emplace(attribute, text);
  }
  for (const auto& [field, unit, attribute] : {std::tuple("sensor_thickness", "m", kSensorThicknessAttribute),
                                               {"count_time", "s", kCountTimeAttribute},
                                               {"frame_time", "s", kFrameTimeAttribute},
                                               {"threshold_energy", "eV", kThresholdsAttribute}}) {
    try {
      const auto value = steady_value(entry.find(entry.detector, field), unit, entry.usual(unit));
      if (value > 0) set_number(attributes, attribute, *value);
    } catch (const InputError& error) {
      // No step needs them.
      log::debug("{} is left out: its file {}", field, error.what());
    }
  }
}

}  // namespace

void describe_experiment(hid_t file, const std::string& detector, const PlaceInScan& place,
                         ArrayFacts& frames) try {
  const FrameFormat format{frames.usual_frame(), frames.dtype};
  if (format.shape.size() < 2) return;
  const Entry entry(file, detector);
  // NeXus calls counters and banks of tubes detectors too.
  if (entry.modules.empty() && !entry.is_dectris && !entry.has(detector, "x_pixel_size") &&
      !entry.has(detector, kImageKeyField) && !entry.has(detector, "sensor_material"))
    return;
  const std::uint64_t count = element_count(frames.shape) / format.elements();
  entry.attempt("geometry", [&] { describe_place(entry, format, frames.attributes); });
  entry.attempt("wavelength", [&] { describe_beam(entry, frames.attributes); });
  entry.attempt("facts of its sensor", [&] { describe_sensor(entry, frames.attributes); });
  entry.attempt(kAngleField, [&] {
    if (!place.first) throw InputError("does not tell where in its scan the chosen datasets are");
    if (std::cmp_greater(std::max(*place.first, count), kMostNumbers))
      throw InputError(fmt::format("has over {} frames", kMostNumbers));
    describe_scan(entry, {*place.first, count}, frames);
  });
  entry.attempt("facts of its instrument", [&] {
    carry_over(entry, {count, place.planned.value_or(count)}, format, frames.attributes);
  });
} catch (const InputError& error) {
  log::sparingly(
      fmt::format("the stream has no geometry: {}", about_file(hdf5::file_of(file), error.what())));
}

}  // namespace framewire::nexus
