#include "apps/simulator/jungfrau.h"

#include <fmt/core.h>

#include <array>

#include "stages/detectors/sls/header.h"
#include "stages/diffraction/experiment.h"
#include "stages/formats/npy.h"
#include "stages/sources/test_noise.h"

namespace framewire::simulator {
namespace {

struct GainStage {
  /// A word's top two bits.
  std::uint16_t bits;
  float pedestal;
  float adu_per_kev;
  /// The standard deviation of a reading, in ADU.
  float noise;
  /// With more than this, a pixel switches to the next.
  float most_kev;
};

constexpr std::array kGainStages{GainStage{0x0000, 2500, 41, 8, 300},
                                 GainStage{0x4000, 14500, -1.44F, 4, 8500},
                                 GainStage{0xC000, 15000, -0.11F, 3, HUGE_VALF}};
constexpr float kHighestAdu = 0x3FFE;

/// Triangular, with a standard deviation of 1.
float readout_noise(std::uint64_t bits) {
  return (unit_from(bits) - unit_from(bits << 24)) * std::sqrt(6.0F);
}

void replace_with_maps(const std::filesystem::path& path, const Geometry& geometry,
                       const std::vector<float>& maps) {
  const FrameFormat plane{{geometry.rows, geometry.columns}, DType::f32};
  OutputFile file(path, true);
  const auto writer = write_npy(file, plane);
  for (std::size_t first = 0; first < maps.size(); first += plane.elements())
    writer->append(reinterpret_cast<const std::byte*>(&maps[first]));
  writer->complete();
  file.flush();
}

}  // namespace

Jungfrau::Jungfrau(const Settings& settings)
    : settings_(settings),
      scene_(settings.sample.scene(settings.modules * sls::kModuleRows, sls::kModuleColumns)),
      pixels_(settings.modules * sls::kModuleRows * sls::kModuleColumns) {
  for (std::size_t gain = 0; gain < kGains; ++gain) {
    const GainStage& stage = kGainStages.at(gain);
    for (std::size_t pixel = 0; pixel < pixels_; ++pixel) {
      const std::uint64_t bits = scramble(pixel * kGains + gain + 1);
      pedestals_.push_back(stage.pedestal + 600 * (unit_from(bits) - 0.5F));
      gains_.push_back(stage.adu_per_kev * (1 + 0.1F * (unit_from(bits << 24) - 0.5F)));
    }
  }
  if (settings.dark_gain) return;
  photons_.assign(settings.sample.distinct(), std::vector<std::uint16_t>(pixels_));
  for (std::uint64_t image = 0; auto& photons : photons_)
    scene_.draw(image++, DType::u16, reinterpret_cast<std::byte*>(photons.data()));
}

double Jungfrau::photon_kev() const { return kKevAngstroms / scene_.settings().wavelength_angstrom; }

std::uint16_t Jungfrau::word_for(std::size_t pixel, float kev, float noise) const {
  std::size_t gain = settings_.dark_gain.value_or(0);
  while (kev > kGainStages.at(gain).most_kev) ++gain;
  const std::size_t at = gain * pixels_ + pixel;
  const float adu = pedestals_[at] + gains_[at] * kev + kGainStages.at(gain).noise * noise;
  // The last gain's 0 is how a real one shows that it is saturated.
  return kGainStages.at(gain).bits |
         static_cast<std::uint16_t>(std::rint(std::clamp(adu, 0.0F, kHighestAdu)));
}

void Jungfrau::read_out(std::uint64_t index, std::uint64_t number, std::size_t first,
                        std::span<std::uint16_t> words) const {
  const std::uint64_t key = image_key(scramble(settings_.sample.seed + 1), number);
  const auto each_kev = static_cast<float>(photon_kev());
  const std::uint16_t* photons = photons_.empty() ? nullptr : photons_[index % photons_.size()].data();
  for (std::size_t pixel = first; std::uint16_t& word : words) {
    const float kev = photons != nullptr ? each_kev * static_cast<float>(photons[pixel]) : 0;
    word = word_for(pixel, kev, readout_noise(scramble(key + pixel)));
    ++pixel;
  }
}

void Jungfrau::write_calibration(const std::filesystem::path& folder) const {
  const Geometry& geometry = scene_.settings().geometry;
  replace_with_maps(folder / "pedestal.npy", geometry, pedestals_);
  replace_with_maps(folder / "gain.npy", geometry, gains_);
  const Geometry::Upright place = DiffractionScene::usual_place(geometry.rows, geometry.columns);
  replace_small_file(
      folder / "geometry.poni",
      fmt::format(
          "# A simulated JUNGFRAU\nponi_version: 2\nDetector: Detector\n"
          "Detector_config: {{\"pixel1\": {}, \"pixel2\": {}, \"max_shape\": [{}, {}]}}\n"
          "Distance: {}\nPoni1: {:.9g}\nPoni2: {:.9g}\nRot1: 0\nRot2: 0\nRot3: 0\nWavelength: {:.9g}\n",
          place.pixel_height_m, place.pixel_width_m, geometry.rows, geometry.columns, place.distance_m,
          place.beam_row * place.pixel_height_m, place.beam_column * place.pixel_width_m,
          scene_.settings().wavelength_angstrom * 1e-10),
      false);
}

}  // namespace framewire::simulator
