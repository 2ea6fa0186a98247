#include "apps/link_trials/sampler.h"

#include <algorithm>
#include <cmath>
#include <ctime>

namespace framewire::trials {
namespace {

constexpr int kWindows = 10;
constexpr int kWarmUpWindows = 2;

double process_cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

}  // namespace

Sampler::Sampler(double seconds) : length_(from_seconds(seconds)) {}

void Sampler::add(TimePoint now, double frames, std::optional<Duration> latency) {
  // Not a completion: a window that ended here would have a rate of 0.
  if (frames <= 0) return;
  if (!first_) first_ = now;
  if (!warm_) {
    if (now - *first_ >= length_ * kWarmUpWindows / kWindows)
      warm_ = window_start_ = {now, process_cpu_seconds()};
    return;
  }
  if (latency) latency_.add(*latency);
  // Windows run from one completion to another, so that no frame is cut in two.
  window_frames_ += frames;
  if (now - window_start_.time < length_ / kWindows) return;
  rates_.push_back(std::exchange(window_frames_, 0) / to_seconds(now - window_start_.time));
  window_start_ = {now, process_cpu_seconds()};
}

Samples Sampler::samples() const {
  if (rates_.empty()) return {};
  return {rates_,
          {latency_.percentile_us(0.5), latency_.percentile_us(0.99), latency_.max_us()},
          (window_start_.cpu_s - warm_->cpu_s) / to_seconds(window_start_.time - warm_->time)};
}

double quantile(std::vector<double> values, double fraction) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  const double position = fraction * static_cast<double>(values.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)],
                   position - std::floor(position));
}

}  // namespace framewire::trials
