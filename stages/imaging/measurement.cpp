#include "stages/imaging/measurement.h"

#include <fmt/core.h>

#include <atomic>
#include <limits>

#include "framewire/keys.h"
#include "stages/compute/transforms.h"
#include "stages/imaging/reduce.h"
#include "stages/imaging/region.h"
#include "stages/imaging/scan_checks.h"

namespace framewire::imaging {
namespace {

using Launcher = std::function<void(const Scan&, const Launch&)>;

constexpr std::size_t kMostRegions = 256;

KeyKind regions_kind() {
  const std::string description = "a map of names to {rows, columns}, each [first, end]";
  return {description, [description](const Node& node) {
            if (node.kind != Node::Kind::map) kinds::throw_expected(description, node);
            if (node.keys.size() > kMostRegions)
              throw InputError(fmt::format("there are {}, and the limit is {}; share them among steps",
                                           node.keys.size(), kMostRegions));
            std::vector<Measurement::NamedRegion> regions;
            for (std::size_t i = 0; i < node.keys.size(); ++i) {
              const KeyKind region = kinds::map_of("{rows, columns}", Region::keys());
              regions.push_back({node.keys[i].text, std::any_cast<Options>(region.parse(node.items[i]))});
            }
            return std::any(regions);
          }};
}

/// Takes the shortcut only if it gives the right counter for every value that a pixel can have.
template <class Pixel>
Histogram with_shortcut(const Histogram& plain) {
  constexpr double kWord = 0x1p32;
  constexpr double kFar = 1 << 20;
  Histogram quick = plain;
  quick.has_shortcut = quick.covers_all = true;
  quick.first = static_cast<int>(std::clamp(std::ceil(plain.low), -kFar, kFar));
  quick.last = static_cast<int>(std::clamp(std::floor(plain.high), -kFar, kFar));
  quick.slope = static_cast<std::uint32_t>(std::min(std::ceil(plain.per_unit * kWord), kWord - 1));
  quick.start = static_cast<std::uint64_t>(
      std::clamp(std::ceil((quick.first - plain.low) * plain.per_unit * kWord), 0.0, kFar * kWord));
  // Makes up for a slope of one bin a count, which is just out of reach.
  if (plain.per_unit == 1) quick.start += 1 << 17;
  // NOLINTNEXTLINE(bugprone-signed-char-misuse,cert-str34-c): a pixel is a number.
  for (int value = std::numeric_limits<Pixel>::lowest(); value <= std::numeric_limits<Pixel>::max();
       ++value) {
    if (quick.counter_by_shortcut(value) != plain.counter_of(value)) return plain;
    quick.covers_all &= quick.bin_by_shortcut(value) == plain.counter_of(value);
  }
  return quick;
}

template <class Pixel>
void count_on_cpu(const Histogram& histogram, const Scan& scan, const Launch& launch) {
  auto* all = launch.result.at<std::uint32_t>(launch.frame.place);
  std::fill_n(all, histogram.counters(), 0);
  const std::size_t tasks = scan_tasks(scan.packets<Pixel>());
  parallel_for(tasks, [&](std::size_t task) {
    std::vector<std::uint32_t> own(histogram.counters());
    HistogramReducer<Pixel> part{histogram, own.data()};
    scan_on_cpu<Pixel>(scan, launch.input.at<std::byte>(launch.frame.place), task, tasks, part);
    for (std::size_t i = 0; i < own.size(); ++i) std::atomic_ref(all[i]) += own[i];
  });
}

template <class Pixel>
Launcher counter_for(Histogram histogram, unsigned multiprocessors) {
  if constexpr (sizeof(Pixel) <= 2) histogram = with_shortcut<Pixel>(histogram);
  return [=](const Scan& scan, Launch launch) {
    if (launch.stream == nullptr) return count_on_cpu<Pixel>(histogram, scan, launch);
    launch.scratch = launch.scratch.after(kReductionScratchBytes);
    if constexpr (FRAMEWIRE_WITH_CUDA != 0) count_on_gpu<Pixel>(histogram, scan, multiprocessors, launch);
  };
}

Scan scan_of(const Region& region, const FrameFormat& format) {
  const auto narrow = [](std::size_t value) { return static_cast<std::uint32_t>(value); };
  return {narrow(format.planes()),     narrow(format.rows()),     narrow(format.columns()),
          narrow(region.rows.first),   narrow(region.rows.count), narrow(region.columns.first),
          narrow(region.columns.count)};
}

std::vector<Scan> scans_for(const Measurement& measurement, const FrameFormat& format) {
  std::vector<Scan> scans{measurement.centroid ? scan_of(Region::whole(format), format)
                                               : Scan::flat(format.elements())};
  for (const auto& [name, keys] : measurement.regions) {
    try {
      scans.push_back(scan_of(Region::from(keys, format), format));
    } catch (const KeyError& error) {
      throw KeyError("regions", fmt::format("'{}': {}", name, error.what()));
    }
  }
  return scans;
}

}  // namespace

std::vector<Key> Measurement::keys() {
  return {
      {"regions", regions_kind(),
       "Adds each region's figures to the row, as NAME_count, NAME_min and so on."},
      {"centroid", kinds::boolean(), "Adds centroid_row and centroid_column, for the frame and each region.",
       "false"},
      {"histogram",
       kinds::map_of("{bins, range: [low, high]}",
                     {{"bins", kinds::integer(1, kMostHistogramBins), "", "256"},
                      {"range", kinds::interval(), "", "", true}}),
       "Adds the frame's histogram, of 256 bins by default, and how many pixels lie below and above it."}};
}

Measurement Measurement::from(const Options& options) {
  Measurement measurement{
      options.find<std::vector<NamedRegion>>("regions").value_or(std::vector<NamedRegion>{}),
      options.get<bool>("centroid"), std::nullopt};
  if (const auto keys = options.find<Options>("histogram")) {
    const auto bins = static_cast<std::uint32_t>(keys->get<std::int64_t>("bins"));
    const auto [low, high] = keys->get<Interval>("range");
    measurement.histogram = {bins, low, high, (high - low) / bins, bins / (high - low)};
    if (!std::isfinite(high - low) || !std::isfinite(bins / (high - low)))
      throw KeyError("histogram", "its range cannot be divided into bins; give one that suits the pixels");
  }
  return measurement;
}

Binding Measurement::bind(const FrameFormat& input) const {
  require_real(input);
  scans_for(*this, input);
  const std::size_t counter_bytes = histogram ? histogram->counters() * sizeof(std::uint32_t) : 0;
  return {.result_bytes = sums_bytes() + counter_bytes,
          .scratch_bytes = kReductionScratchBytes + counter_bytes + sizeof(std::uint32_t),
          .obeys_doorbell = true};
}

std::unique_ptr<Transform> Measurement::make(const StepConfig& step, Device& device) const {
  const unsigned multiprocessors = multiprocessors_of(device);
  std::vector<std::pair<Scan, Launcher>> launchers;
  visit_component(step.input.dtype, [&]<class Pixel>(Pixel) {
    for (const Scan& scan : scans_for(*this, step.input)) {
      launchers.emplace_back(
          scan, centroid ? Launcher(Reduction<Pixel, MeasureReducer<Pixel, true>>{{}, multiprocessors})
                         : Launcher(Reduction<Pixel, MeasureReducer<Pixel, false>>{{}, multiprocessors}));
    }
    if (histogram)
      launchers.emplace_back(Scan::flat(step.input.elements()),
                             counter_for<Pixel>(*histogram, multiprocessors));
  });
  return std::make_unique<FunctionTransform>([launchers, checks = ScanChecks(step, device)](Launch launch) {
    for (const auto& [scan, launcher] : launchers) {
      launcher(checks.for_frame(scan, launch), launch);
      launch.result = launch.result.after(sizeof(RegionSums));
    }
  });
}

}  // namespace framewire::imaging
