#include "stages/radar/search.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "stages/radar/factor_table.h"

namespace framewire::radar {
namespace {

/// Keeps to one half of the spectrum of real samples, without the two frequencies that are their own mirror.
void leave_out_mirror(Detector& detector, const AxisNoise& axis) {
  // In half steps of frequency, counted on past the FFT's end. Each `axis.length` of them is a half.
  const std::int64_t start = 2 * axis.frequency_of(0) + axis.bin - 1;
  const std::int64_t step = 2 * axis.bin;
  const auto columns_of = [&](std::int64_t half) {
    const auto up_to = [&](std::int64_t place) {
      return static_cast<int>(std::clamp<std::int64_t>((place - start + step) / step, 0, detector.columns));
    };
    const int first = up_to(half * axis.length);
    return std::pair(first, up_to((half + 1) * axis.length - 1) - first);
  };
  // The positive half, unless a crop has left none of it, or less than of the negative half before it.
  auto best = columns_of(0);
  if (best.second == 0) best = columns_of(1).second > columns_of(2).second ? columns_of(1) : columns_of(2);
  if (best.second > 0) std::tie(detector.first_column, detector.searched_columns) = best;
}

/// Shrinks what the user left to its default. The guard goes last, since it keeps a target out of its own
/// noise.
void fit_defaults(Detector& detector, const Options& options) {
  const int room = (detector.rows - 1) / 2;
  Detector::Reach& down = detector.down;
  if (!options.given("train")) down.train = std::clamp(room - down.guard, 0, down.train);
  if (options.given("guard")) return;
  down.guard = std::clamp(room - down.train, 0, down.guard);
  const auto is_untrained = [&] { return detector.training_cells(detector.searched_columns / 2) == 0; };
  while (is_untrained() && detector.searched_columns > 1 && detector.across.guard > 0)
    --detector.across.guard;
  if (is_untrained() && !options.given("train") && down.guard > 0) down = {down.guard - 1, 1};
}

}  // namespace

bool sums_planes(const Options& options) { return options.get<std::string>("combine") == "sum"; }

Detector detector_for(const StepConfig& config, const FrameFormat& input) {
  const Options& options = config.options;
  if (input.dtype != DType::f32 && input.dtype != DType::cf32) {
    throw InputError(fmt::format(
        "takes power as f32, or cf32, and its frames are {}; put 'doppler' or 'convert' before it",
        name_of(input.dtype)));
  }
  const auto reach = [&](std::size_t axis) {
    return Detector::Reach{static_cast<int>(options.get<std::vector<std::int64_t>>("guard")[axis]),
                           static_cast<int>(options.get<std::vector<std::int64_t>>("train")[axis])};
  };
  const Noise noise = Noise::find(config.attributes);
  Detector detector{
      .planes = sums_planes(options) ? 1 : static_cast<int>(input.planes()),
      .rows = static_cast<int>(input.rows()),
      .columns = static_cast<int>(input.columns()),
      .searched_columns = static_cast<int>(input.columns()),
      .down = reach(0),
      .across = reach(1),
      .peaks = options.get<bool>("peaks"),
      .columns_wrap = noise.columns.is_circle(static_cast<std::int64_t>(input.columns())),
      .max_detections = static_cast<std::uint32_t>(options.get<std::int64_t>("max_detections"))};
  if (noise.real && noise.columns.length > 0) leave_out_mirror(detector, noise.columns);
  fit_defaults(detector, options);
  if (2 * detector.down.both() + 1 > detector.rows) {
    throw KeyError(
        options.given("train") ? "train" : "guard",
        fmt::format(
            "'guard' with 'train' spans {} rows, and the frames have {}; lower them, to [0, N] for one row",
            2 * detector.down.both() + 1, detector.rows));
  }
  if (detector.across.both() > static_cast<int>(kFarthestTrainingColumn)) {
    throw KeyError("train",
                   fmt::format("with 'guard' it reaches {} columns, and the limit is {}; lower the two",
                               detector.across.both(), kFarthestTrainingColumn));
  }
  if (detector.training_cells(detector.searched_columns / 2) == 0)
    throw KeyError("train", "leaves a cell with nothing to train on; raise it, or lower 'guard'");
  if (rows_differ(noise, detector.rows)) detector.factors_per_row = detector.column_kinds();
  return detector;
}

}  // namespace framewire::radar
