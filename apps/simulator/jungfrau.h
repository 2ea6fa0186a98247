#pragma once

#include <filesystem>
#include <optional>
#include <span>

#include "apps/simulator/sample.h"

namespace framewire::simulator {

/// A charge-integrating detector whose pixels switch between three gains. Its modules are one above the
/// other, with no gaps, and all its pixels are of one size.
class Jungfrau {
 public:
  static constexpr std::size_t kGains = 3;

  struct Settings {
    std::uint32_t modules = 1;
    /// If set, there is no beam, and every pixel is in that gain.
    std::optional<std::size_t> dark_gain{};
    Sample sample{};
  };

  /// A pixel's pedestals and gains depend on its place alone, so they are the same in every run.
  explicit Jungfrau(const Settings& settings);

  std::uint32_t modules() const { return settings_.modules; }
  double photon_kev() const;

  /// Reads out the pixels from number `first` on, of the acquisition's frame `index`. Each `number` has noise
  /// of its own.
  void read_out(std::uint64_t index, std::uint64_t number, std::size_t first,
                std::span<std::uint16_t> words) const;

  /// Replaces pedestal.npy (ADU) and gain.npy (ADU/keV), each f32 [3, rows, 1024], and geometry.poni.
  void write_calibration(const std::filesystem::path& folder) const;

 private:
  std::uint16_t word_for(std::size_t pixel, float kev, float noise) const;

  Settings settings_;
  DiffractionScene scene_;
  std::size_t pixels_;
  /// By gain, and then by pixel.
  std::vector<float> pedestals_;
  std::vector<float> gains_;
  /// Of each image.
  std::vector<std::vector<std::uint16_t>> photons_;
};

}  // namespace framewire::simulator
