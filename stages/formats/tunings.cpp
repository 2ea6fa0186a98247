#include "stages/formats/tunings.h"

#include <fmt/core.h>

#include <algorithm>

namespace framewire {

void Tunings::add(std::uint64_t end, std::optional<double> hertz) {
  const std::uint64_t first = tunings_.empty() ? 0 : tunings_.back().frames.end();
  if (end <= first) return;
  if (tunings_.empty() || tunings_.back().hertz != hertz) tunings_.push_back({{first, 0}, hertz});
  tunings_.back().frames.count += end - first;
}

std::vector<Tunings::Tuning> Tunings::among(Range frames) const {
  std::vector<Tuning> found;
  auto tuning = std::ranges::upper_bound(tunings_, frames.first, {},
                                         [](const Tuning& one) { return one.frames.end(); });
  for (; frames.count > 0 && tuning != tunings_.end() && tuning->frames.first < frames.end(); ++tuning) {
    const std::uint64_t first = std::max(frames.first, tuning->frames.first);
    found.push_back({{first, std::min(frames.end(), tuning->frames.end()) - first}, tuning->hertz});
  }
  return found;
}

std::string to_string(const std::vector<Tunings::Tuning>& tunings) {
  constexpr std::size_t kMostListed = 16;
  std::string text;
  for (std::size_t i = 0; i < std::min(tunings.size(), kMostListed); ++i) {
    const auto& [frames, hertz] = tunings[i];
    text += fmt::format("{}'frames: [{}, {}]' at {}", i > 0 ? ", " : "", frames.first, frames.end(),
                        hertz ? fmt::format("{} MHz", *hertz / 1e6) : "no stated frequency");
  }
  if (tunings.size() > kMostListed) text += fmt::format(", and {} more", tunings.size() - kMostListed);
  return text;
}

}  // namespace framewire
