#include "apps/sample_jobs/radar_job.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <array>
#include <fstream>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/text.h"
#include "stages/radar/complex.h"

namespace framewire {
namespace {

struct KnownTarget {
  double range_m;
  double velocity_mps;
  double snr_db;
};

/// In order of range.
constexpr std::array kKnownTargets{KnownTarget{12000, 30, -20}, KnownTarget{27500, -12.5, -22},
                                   KnownTarget{48000, 4, -21}};
constexpr double kSampleRate = 10e6;
constexpr double kCarrier = 3e9;
constexpr double kPulseInterval = 500e-6;
constexpr const char* kChirp = "{bandwidth_hz: 8e6, duration_s: 25.6e-6}";

}  // namespace

std::string RadarJob::source(const std::string& more) const {
  std::vector<std::string> targets;
  targets.reserve(kKnownTargets.size());
  for (const KnownTarget& one : kKnownTargets)
    targets.push_back(fmt::format("{{range_m: {}, velocity_mps: {}, snr_db: {}}}", one.range_m,
                                  one.velocity_mps, one.snr_db));
  return fmt::format(
      "  - {{type: generate, pattern: radar, shape: [{}, 4096], dtype: ci16, waveform: {}, targets: [{}], "
      "radar: {{sample_rate_hz: {}, carrier_hz: {}, pulse_interval_s: {}}}{}}}\n",
      pulses_, kChirp, join(targets, ", "), kSampleRate, kCarrier, kPulseInterval, more);
}

std::string RadarJob::steps() {
  return fmt::format(
      "  - {{type: pulse_compress, waveform: {}, window: hamming}}\n"
      "  - {{type: doppler, window: hann}}\n"
      "  - {{type: cfar, pfa: 1e-14, path: detections.jsonl}}\n",
      kChirp);
}

std::string RadarJob::verify(std::uint64_t frames) const {
  std::map<std::uint64_t, std::map<double, nlohmann::json>> by_frame_and_range;
  std::ifstream file(folder_ / "detections.jsonl");
  std::uint64_t rows = 0;
  for (std::string line; std::getline(file, line); ++rows) {
    const auto row = nlohmann::json::parse(line);
    by_frame_and_range[row.at("frame")][row.at("range_m")] = row;
  }
  if (by_frame_and_range.size() != frames || rows != frames * kKnownTargets.size())
    throw RunError(
        fmt::format("{} frames of {} targets gave {} detections", frames, kKnownTargets.size(), rows));

  const double range_cell = radar::kSpeedOfLight / (2 * kSampleRate);
  const double speed_cell =
      radar::kSpeedOfLight / (2 * kCarrier * kPulseInterval * static_cast<double>(pulses_));
  std::vector<std::vector<std::string>> table{{"  target", "", "detected in the first frame"}};
  for (const auto& [frame, found] : by_frame_and_range) {
    for (const KnownTarget& target : kKnownTargets) {
      const auto near = found.lower_bound(target.range_m - range_cell);
      if (near == found.end() || near->first > target.range_m + range_cell ||
          std::abs(near->second.at("velocity_mps").get<double>() - target.velocity_mps) > speed_cell)
        throw RunError(fmt::format("frame {} lacks the target at {} m and {} m/s", frame, target.range_m,
                                   target.velocity_mps));
      if (table.size() > kKnownTargets.size()) continue;
      table.push_back({fmt::format("  {} m", target.range_m), fmt::format("{:+} m/s", target.velocity_mps),
                       fmt::format("{:.0f} m, {:+.2f} m/s, {:.0f} dB over the noise", near->first,
                                   near->second.at("velocity_mps").get<double>(),
                                   near->second.at("snr_db").get<double>())});
    }
  }
  return align_columns(table);
}

}  // namespace framewire
