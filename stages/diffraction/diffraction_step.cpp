#include "stages/diffraction/diffraction_step.h"

#include <fmt/core.h>

#include <cmath>

#include "pipeline/base/core/log.h"
#include "stages/diffraction/experiment.h"
#include "stages/diffraction/poni.h"
#include "stages/formats/input_file.h"
#include "stages/imaging/calibration_map.h"

namespace framewire::diffraction {
namespace {

std::optional<double> wavelength_of_stream(const TextMap& attributes) {
  const auto wavelength = number_in(attributes, kWavelengthAttribute);
  return wavelength > 0.0 ? wavelength : std::nullopt;
}

/// A file that has no shape would else be taken for frames that have been binned since.
void check_pixels_agree(const Poni& poni, const Geometry& stream) {
  const auto size_um = [](const LabVector& step) { return std::hypot(step[0], step[1], step[2]) * 1e6; };
  const std::array sizes{size_um(stream.row_step), size_um(stream.column_step)};
  if (std::abs(poni.pixel[0] * 1e6 / sizes[0] - 1) < 0.1 &&
      std::abs(poni.pixel[1] * 1e6 / sizes[1] - 1) < 0.1)
    return;
  throw_bad_file(poni.path,
                 fmt::format("is for pixels of {:.4g} x {:.4g} µm, and the stream's are {:.4g} x {:.4g}; "
                             "calibrate with such frames, or put this step before any 'bin'",
                             poni.pixel[0] * 1e6, poni.pixel[1] * 1e6, sizes[0], sizes[1]));
}

}  // namespace

std::optional<Placement> Placement::find(const TextMap& attributes, const FrameFormat& format) {
  const auto geometry = Geometry::find(attributes, format);
  return geometry ? std::optional(Placement{*geometry, wavelength_of_stream(attributes)}) : std::nullopt;
}

std::optional<Placement> Placement::find(const StepConfig& config, const FrameFormat& input) {
  const std::optional<Placement> streams = find(config.attributes, input);
  const auto path = config.options.find<std::filesystem::path>("poni");
  if (!path) return streams;
  return blaming_key("poni", [&] {
    const Poni poni = Poni::read(*path);
    const Placement placement{
        poni.geometry(input.rows(), input.columns()),
        poni.wavelength ? *poni.wavelength * 1e10 : wavelength_of_stream(config.attributes),
        poni.model.value_or(DetectorModel{}).family};
    if (streams) check_pixels_agree(poni, streams->geometry);
    return placement;
  });
}

double sine_of_theta(const LabVector& place) {
  const auto [x, y, z] = place;
  const double length = std::sqrt(x * x + y * y + z * z);
  // Near the beam, length - z would lose its digits.
  return std::sqrt((z > 0 ? (x * x + y * y) / (length + z) : length - z) / (2 * length));
}

PixelMask mask_of_step(const StepConfig& config, const FrameFormat& input) {
  const auto map = config.options.find<imaging::CalibrationMap>("mask");
  if (!map)
    return Placement::find(config, input).value_or(Placement{}).family.gaps(input.rows(), input.columns());
  const std::vector<double> values =
      blaming_key("mask", [&] { return imaging::load_map(*map, input, true); });
  PixelMask mask(values.size());
  std::ranges::transform(values, mask.begin(), [](double value) { return value != 0 ? 1 : 0; });
  return mask;
}

void compare_wavelengths(const StepConfig& config, const FrameFormat& input) {
  const auto used = Placement::find(config, input).value_or(Placement{}).wavelength_angstrom;
  const auto streams = wavelength_of_stream(config.attributes);
  if (!used || !streams || std::abs(*used / *streams - 1) < 1e-3) return;
  log::sparingly(
      fmt::format("{}: uses its PONI file's wavelength of {:.5g} Å, and the stream's is {:.5g} Å; to use the "
                  "stream's, remove "
                  "the line 'Wavelength' from the file",
                  config.name, *used, *streams));
}

std::vector<FileUse> DiffractionStep::files(const StepConfig& config, const StreamInfo* /*stream*/) const {
  std::vector<FileUse> files;
  if (const auto poni = config.options.find<std::filesystem::path>("poni")) files.push_back({"poni", *poni});
  if (const auto mask = config.options.find<imaging::CalibrationMap>("mask")) {
    for (std::filesystem::path& path : mask->files()) files.push_back({"mask", std::move(path)});
  }
  return files;
}

void DiffractionStep::check_input(const StepConfig& config, const FileUse& file) const {
  if (file.key == "poni") Poni::read(file.path);
  if (file.key == "mask") imaging::open_finished(config.options.get<imaging::CalibrationMap>("mask"));
}

TextMap DiffractionStep::map_hashes(const StepConfig& config) const {
  TextMap hashes = TransformType::map_hashes(config);
  if (const auto mask = config.options.find<imaging::CalibrationMap>("mask"))
    hashes["mask"] = blaming_key("mask", [&] { return imaging::hash_of_map(*mask); });
  return hashes;
}

void DiffractionStep::calibrate_pictures(const StepConfig& config, TextMap& attributes) const {
  if (!config.options.find<std::filesystem::path>("poni")) return;
  const Placement placement = Placement::find(config, config.input).value();
  placement.geometry.store(attributes);
  attributes.erase(kWavelengthAttribute);
  if (const auto wavelength = placement.wavelength_angstrom)
    set_number(attributes, kWavelengthAttribute, *wavelength);
}

Key DiffractionStep::poni_key() {
  return {"poni", kinds::path(), "pyFAI's calibration. By default the stream's own geometry is used."};
}

Key DiffractionStep::mask_key() {
  return {
      "mask", imaging::calibration_map_kind(),
      "A pixel is left out where this is not zero, as invalid ones are. By default, the gaps of the detector "
      "that 'poni' names."};
}

void DiffractionStep::check_frames(const StepConfig& config, const FrameFormat& input) {
  if (traits_of(input.dtype).complex || input.shape.size() < 2) {
    throw InputError(fmt::format(
        "takes real images, and its frames are {}; name a step with images in 'from'", to_string(input)));
  }
  if (const auto mask = config.options.find<imaging::CalibrationMap>("mask"))
    blaming_key("mask", [&] { imaging::check_map(*mask, input); });
}

}  // namespace framewire::diffraction
