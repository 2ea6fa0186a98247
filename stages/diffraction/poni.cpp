#include "stages/diffraction/poni.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"
#include "stages/formats/input_file.h"

namespace framewire::diffraction {
namespace {

constexpr std::size_t kMostPoniBytes = 64 * kKiB;
constexpr const char* kCorrectFirst =
    "which is not supported; correct the frames for it first, and calibrate with those";

class PoniReader {
 public:
  explicit PoniReader(const std::filesystem::path& path) : poni_{path} {
    const InputFile file(path);
    if (file.size() > kMostPoniBytes)
      refuse(fmt::format("is over {}, so it is no PONI file; name the one that pyFAI's calibration saved",
                         human_bytes(kMostPoniBytes)));
    split_lines(file.text(0, kMostPoniBytes));
  }

  Poni read() {
    if (number("poni_version").value_or(1) > 3)
      refuse("is of a version after 3, which is not supported; save it with an earlier pyFAI");
    if (const std::string parallax = lowercase(text("Parallax")); !parallax.empty() && parallax != "false")
      refuse(
          "asks for a parallax correction, which is not supported; calibrate again with parallax turned off");
    if (!text("SplineFile").empty())
      refuse(fmt::format("has a distortion in 'SplineFile', {}", kCorrectFirst));
    poni_.distance = number("Distance").value_or(number("Dist").value_or(0));
    if (!(poni_.distance > 0))
      refuse("has no 'Distance' above 0; name a file that pyFAI's calibration saved, or add that in metres");
    poni_.nearest = {required("Poni1"), required("Poni2")};
    poni_.rotations = {number("Rot1").value_or(0), number("Rot2").value_or(0), number("Rot3").value_or(0)};
    poni_.wavelength = number("Wavelength");
    if (poni_.wavelength && (*poni_.wavelength <= 0 || *poni_.wavelength >= 1e-4))
      refuse(fmt::format("has the wavelength {} m; give it in metres, such as 1e-10", *poni_.wavelength));
    read_detector();
    return poni_;
  }

 private:
  [[noreturn]] void refuse(const std::string& why) const { throw_bad_file(poni_.path, why); }

  void split_lines(std::string all) {
    if (all.find('\0') != std::string::npos) refuse("is not plain text; save the PONI file as UTF-8");
    if (all.starts_with("\xef\xbb\xbf")) all.erase(0, 3);
    std::ranges::replace(all, '\r', '\n');
    for (const std::string& line : split(all, '\n')) {
      const std::size_t colon = line.find(':');
      if (trimmed(line).starts_with('#') || colon == std::string::npos) continue;
      values_[lowercase(trimmed(line.substr(0, colon)))] = trimmed(line.substr(colon + 1));
    }
  }

  std::string_view text(std::string_view key) const {
    const std::string_view value = text_in(values_, lowercase(key));
    return lowercase(value) == "none" ? "" : value;
  }

  std::optional<double> number(std::string_view key) const {
    if (text(key).empty()) return std::nullopt;
    const auto value = parse_number(trimmed(text(key).substr(0, text(key).find('#'))));
    if (!value)
      refuse(fmt::format("has '{}: {}'; write a plain number there, such as 0.15", key,
                         printable(text(key).substr(0, 40))));
    return value;
  }

  double required(std::string_view key) const {
    if (!number(key)) refuse(fmt::format("has no '{}'; add it, in metres", key));
    return *number(key);
  }

  void read_detector() {
    const std::string_view name = text("Detector");
    if (const DetectorModel* model = find_detector_model(name)) {
      poni_.model = *model;
      poni_.pixel.fill(model->pixel_um * 1e-6);
    } else if (!name.empty() && lowercase(name) != "detector") {
      refuse(fmt::format(
          "names the detector '{}', whose model is not supported; if that is one flat grid of equal pixels, "
          "write 'Detector: Detector', and give pixel1 and pixel2 in 'Detector_config'",
          printable(name.substr(0, 80))));
    }
    poni_.pixel = {number("PixelSize1").value_or(poni_.pixel[0]),
                   number("PixelSize2").value_or(poni_.pixel[1])};
    try {
      if (!text("Detector_config").empty())
        read_detector_config(nlohmann::json::parse(text("Detector_config")));
    } catch (const nlohmann::json::exception& error) {
      refuse(fmt::format(
          "has a 'Detector_config' that cannot be read ({}); mend it, or save it from pyFAI again",
          printable(std::string_view(error.what()).substr(0, 200))));
    }
    if (!std::ranges::all_of(poni_.pixel, [](double size) { return size > 0 && size < 1; }))
      refuse("has no pixel size in metres; give pixel1 and pixel2 in 'Detector_config', such as 75e-6");
  }

  void read_detector_config(const nlohmann::json& config) {
    for (const auto& [written, value] : config.get_ref<const nlohmann::json::object_t&>()) {
      const std::string key = lowercase(written);
      if (value.is_null() || key == "sensor") continue;
      if (key == "pixel1" || key == "pixel2") {
        poni_.pixel[key == "pixel1" ? 0 : 1] = value.get<double>();
      } else if (key == "max_shape") {
        poni_.shape = value.get<std::array<std::uint64_t, 2>>();
      } else if (key == "orientation") {
        orient(value.get<double>());
      } else if (key == "splinefile" || key.ends_with("_offset_file")) {
        refuse(fmt::format("has a distortion in '{}', {}", printable(written), kCorrectFirst));
      } else {
        refuse(
            fmt::format("has '{}' in its 'Detector_config', which is not supported; if the detector is one "
                        "flat grid of equal pixels, remove that, and give its gaps in 'mask'",
                        printable(written.substr(0, 80))));
      }
    }
  }

  void orient(double orientation) {
    if (orientation < 0 || orientation > 4 || orientation != std::floor(orientation))
      refuse(fmt::format("has the orientation {}; it must be 1, 2, 3 or 4", orientation));
    poni_.reversed = {orientation == 1 || orientation == 2, orientation == 1 || orientation == 4};
  }

  Poni poni_;
  /// By key, in lower case. The last of each counts, as pyFAI adds to a file that it has saved before.
  TextMap values_;
};

/// From pyFAI's axes on the detector to NeXus's in the laboratory.
LabVector turned(LabVector vector, const std::array<double, 3>& rotations) {
  const auto turn = [&](std::size_t from, std::size_t to, double angle) {
    const double along = vector[from] * std::cos(angle) - vector[to] * std::sin(angle);
    vector[to] = vector[from] * std::sin(angle) + vector[to] * std::cos(angle);
    vector[from] = along;
  };
  turn(2, 1, rotations[0]);
  turn(0, 2, rotations[1]);
  turn(0, 1, rotations[2]);
  return {-vector[1], vector[0], vector[2]};
}

void check_poni_fits(const Poni& poni, const std::array<std::uint64_t, 2>& frame) {
  if (!poni.shape && !poni.model) return;
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const auto whole =
        poni.shape ? *poni.shape : std::array<std::uint64_t, 2>{poni.model->rows, poni.model->columns};
    const bool may_be_binned = !poni.shape && !poni.model->family.has_modules();
    // The sizes that makers give for binned pixels are rounded.
    const auto covers_it = [&] {
      const double side = static_cast<double>(whole[axis]) * poni.model->pixel_um * 1e-6;
      return std::abs(static_cast<double>(frame[axis]) * poni.pixel[axis] / side - 1) < 0.02;
    };
    if (may_be_binned ? covers_it() : frame[axis] == whole[axis]) continue;
    const double factor = may_be_binned ? poni.model->pixel_um * 1e-6 / poni.pixel[axis] : 1;
    throw_bad_file(
        poni.path,
        fmt::format("is for {} of {:.0f} x {:.0f} pixels, and the frames have {} x {}; calibrate with "
                    "such frames, or put this step before any 'crop' or 'bin'",
                    poni.model ? fmt::format("the {}", poni.model->name) : "a detector",
                    static_cast<double>(whole[0]) * factor, static_cast<double>(whole[1]) * factor, frame[0],
                    frame[1]));
  }
}

}  // namespace

Poni Poni::read(const std::filesystem::path& path) { return PoniReader(path).read(); }

Geometry Poni::geometry(std::uint64_t rows, std::uint64_t columns) const {
  const std::array frame{rows, columns};
  check_poni_fits(*this, frame);
  LabVector corner{0, 0, distance};
  std::array<LabVector, 2> steps{};
  for (std::size_t axis = 0; axis < 2; ++axis) {
    corner[axis] = (reversed[axis] ? static_cast<double>(frame[axis]) * pixel[axis] : 0) - nearest[axis];
    steps[axis][axis] = reversed[axis] ? -pixel[axis] : pixel[axis];
  }
  const Geometry placed{rows, columns, turned(corner, rotations), turned(steps[0], rotations),
                        turned(steps[1], rotations)};
  if (!placed.is_possible())
    throw_bad_file(path, "puts the detector where none can be; give its lengths in metres");
  return placed;
}

}  // namespace framewire::diffraction
