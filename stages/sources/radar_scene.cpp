#include "stages/sources/radar_scene.h"

#include <fmt/core.h>

#include <numbers>

#include "framewire/keys.h"
#include "stages/attribute_names.h"
#include "stages/radar/waveform.h"

namespace framewire {
namespace {

using radar::kSpeedOfLight;
using radar::Waveform;

struct Target {
  double range_m;
  double velocity_mps;
  double snr_db;
};

KeyKind targets_kind() {
  const std::string description = "a list of {range_m, velocity_mps, snr_db}";
  return {description, [description](const Node& node) {
            constexpr std::size_t kMostTargets = 64;
            if (node.kind != Node::Kind::list) kinds::throw_expected(description, node);
            if (node.items.size() > kMostTargets)
              throw InputError(fmt::format("takes at most {}; remove some", kMostTargets));
            const KeyKind target = kinds::map_of(
                description, {{"range_m", kinds::number(), "", "", true},
                              {"velocity_mps", kinds::number(-kSpeedOfLight, kSpeedOfLight), "", "0"},
                              {"snr_db", kinds::number(-200, 200), "", "0"}});
            std::vector<Target> targets;
            for (const Node& item : node.items) {
              const auto keys = std::any_cast<Options>(target.parse(item));
              targets.push_back({keys.get<double>("range_m"), keys.get<double>("velocity_mps"),
                                 keys.get<double>("snr_db")});
            }
            return std::any(targets);
          }};
}

std::vector<std::complex<float>> tone(std::size_t length, double turns_each, double amplitude = 1) {
  std::vector<std::complex<float>> values(length);
  for (std::size_t i = 0; i < length; ++i)
    values[i] = std::complex<float>(
        std::polar(amplitude, 2 * std::numbers::pi * turns_each * static_cast<double>(i)));
  return values;
}

std::vector<std::complex<float>> delayed(const std::vector<radar::Complex>& pulse, std::size_t length,
                                         std::size_t delay) {
  std::vector<std::complex<float>> values(length);
  for (std::size_t i = 0; i < pulse.size() && delay + i < length; ++i)
    values[delay + i] = {pulse[i].re, pulse[i].im};
  return values;
}

}  // namespace

std::vector<Key> RadarScene::keys() {
  return {{"targets", targets_kind(),
           "For the radar pattern; snr_db is for one sample, 0 by default. By default there are three."},
          {"waveform", Waveform::kind(), "For the radar pattern: the pulse. With none, the radar is FMCW."}};
}

TextMap RadarScene::completed(TextMap attributes, const Options& options) {
  attributes.insert(
      {{kSampleRateAttribute, "10e6"}, {kCarrierAttribute, "77e9"}, {kPulseIntervalAttribute, "50e-6"}});
  if (!options.given("waveform")) attributes.insert({kSlopeAttribute, "30e12"});
  return attributes;
}

RadarScene::RadarScene(const Options& options, const TextMap& attributes, const FrameFormat& format) {
  const auto fact = [&](const char* name) { return number_in(attributes, name).value_or(0); };
  const auto waveform = options.find<Waveform>("waveform");
  const auto pulse = blaming_key("waveform", [&] {
    return waveform ? waveform->samples(attributes, format.columns()) : std::vector<radar::Complex>{};
  });
  const double metres_per_sample = kSpeedOfLight / (2 * fact(kSampleRateAttribute));
  const double nearest = fact(kRangeOffsetAttribute);
  const double span = waveform ? metres_per_sample * static_cast<double>(format.columns() - pulse.size())
                               : kSpeedOfLight * fact(kSampleRateAttribute) / (2 * fact(kSlopeAttribute));
  const double speed_period = kSpeedOfLight / (2 * fact(kCarrierAttribute) * fact(kPulseIntervalAttribute));

  const std::vector<Target> usual{{nearest + span / 8, speed_period / 8, 0},
                                  {nearest + span / 4, -speed_period / 4, 0},
                                  {nearest + span * 5 / 8, speed_period / 16, 0}};
  for (const Target& target : options.find<std::vector<Target>>("targets").value_or(usual)) {
    const double range = target.range_m - nearest;
    if (range < 0 || range > span) {
      throw KeyError(
          "targets",
          fmt::format("{:g} m is out of this radar's sight, {:g} to {:g} m; move it, or change 'radar'",
                      target.range_m, nearest, nearest + span));
    }
    // Each comes from a direction of its own.
    const double turns_per_plane = 0.1 + 0.17 * static_cast<double>(echoes_.size());
    echoes_.push_back({tone(format.planes(), turns_per_plane, std::pow(10, target.snr_db / 20)),
                       tone(format.rows(), (waveform ? -1 : 1) * target.velocity_mps / speed_period),
                       waveform ? delayed(pulse, format.columns(), std::lround(range / metres_per_sample))
                                : tone(format.columns(), range / span)});
  }
}

std::complex<float> RadarScene::at(std::size_t plane, std::size_t row, std::size_t column) const {
  std::complex<float> sum;
  for (const Echo& echo : echoes_) sum += echo.by_plane[plane] * echo.by_row[row] * echo.by_column[column];
  return sum;
}

}  // namespace framewire
