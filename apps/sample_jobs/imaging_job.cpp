#include "apps/sample_jobs/imaging_job.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <fstream>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/parallel.h"
#include "pipeline/base/core/text.h"
#include "stages/formats/npy.h"
#include "stages/sources/diffraction_scene.h"

namespace framewire {
namespace {

constexpr double kTolerance = 1e-5;
/// The bins that a frame's stamp reaches.
constexpr std::size_t kStampedBins = TestPattern::kStampComponents / 2;

/// Noise from `lowest` up to `lowest + spread`, saved as .npy.
std::vector<std::uint16_t> make_map(const std::filesystem::path& path, const FrameFormat& format,
                                    std::uint16_t lowest, std::uint16_t spread) {
  std::vector<std::uint16_t> map(format.elements());
  TestPattern{.format = format, .seed = lowest}.draw(0, reinterpret_cast<std::byte*>(map.data()));
  for (std::uint16_t& value : map) value = static_cast<std::uint16_t>(lowest + value % spread);
  OutputFile file(path, false);
  const auto writer = write_npy(file, format);
  writer->append(reinterpret_cast<const std::byte*>(map.data()));
  writer->complete();
  file.flush();
  return map;
}

}  // namespace

struct ImagingJob::Totals {
  long double count = 0;
  long double sum = 0;
  long double squares = 0;
  double min = HUGE_VAL;
  double max = -HUGE_VAL;

  void add(double value) {
    count += 1;
    sum += value;
    squares += static_cast<long double>(value) * value;
    min = std::min(min, value);
    max = std::max(max, value);
  }

  /// As the columns of `stats` after the frame and its time.
  std::array<double, 6> columns() const {
    const long double mean = sum / count;
    return {static_cast<double>(count),
            min,
            max,
            static_cast<double>(sum),
            static_cast<double>(mean),
            static_cast<double>(std::sqrt(squares / count - mean * mean))};
  }
};

ImagingJob::ImagingJob(TestPattern pattern)
    : pattern_(std::move(pattern)),
      dark_(make_map(folder_ / "dark.npy", pattern_.format, 90, 20)),
      flat_(make_map(folder_ / "flat.npy", pattern_.format, 40000, 10000)) {}

std::string ImagingJob::steps() {
  return "  - {type: correct, dark: dark.npy, flat: flat.npy}\n"
         "  - {type: bin, factor: 2}\n"
         "  - {type: stats, path: stats.csv, overwrite: true}\n";
}

void ImagingJob::clear() const {
  for (const auto& entry : std::vector(std::filesystem::directory_iterator(folder_.path()), {})) {
    if (entry.path().extension() != ".npy") std::filesystem::remove(entry);
  }
}

FrameFormat ImagingJob::output_format() const {
  return {{pattern_.format.rows() / 2, pattern_.format.columns() / 2}, DType::f32};
}

bool ImagingJob::is_output_for(const std::vector<std::uint16_t>& frame,
                               const std::vector<float>& output) const {
  // A bin can be a difference that all but cancels, so it is judged on the scale of the dark frame.
  constexpr double kLeastScale = 0.01;
  const FrameFormat format = output_format();
  std::atomic<bool> right = true;
  parallel_for(format.rows(), [&](std::size_t row) {
    for (std::size_t column = 0; column < format.columns(); ++column) {
      const double expected = corrected_bin(frame, row, column);
      const double error = std::abs(output[row * format.columns() + column] - expected);
      if (!(error <= kTolerance * std::max(std::abs(expected), kLeastScale))) right = false;
    }
  });
  return right;
}

double ImagingJob::corrected_bin(const std::vector<std::uint16_t>& frame, std::size_t row,
                                 std::size_t column) const {
  const std::size_t width = pattern_.format.columns();
  const std::size_t corner = 2 * row * width + 2 * column;
  double sum = 0;
  for (const std::size_t at : {corner, corner + 1, corner + width, corner + width + 1}) {
    sum += (static_cast<double>(frame[at]) - dark_[at]) / (static_cast<double>(flat_[at]) - dark_[at]);
  }
  return sum;
}

double ImagingJob::verify(std::uint64_t frames, std::uint64_t period) const {
  // All but the stamped bins depend only on which image a frame has, so those are summed once for each.
  const FrameFormat& format = pattern_.format;
  std::vector<Totals> unstamped(std::min<std::uint64_t>(pattern_.distinct, frames));
  std::vector<std::vector<std::uint16_t>> top_rows(unstamped.size());
  parallel_for(unstamped.size(), [&](std::size_t image) {
    std::vector<std::uint16_t> frame(format.elements());
    pattern_.draw(image, reinterpret_cast<std::byte*>(frame.data()));
    Totals totals;
    for (std::size_t row = 0; row < format.rows() / 2; ++row) {
      for (std::size_t column = row == 0 ? kStampedBins : 0; column < format.columns() / 2; ++column) {
        totals.add(corrected_bin(frame, row, column));
      }
    }
    unstamped[image] = totals;
    top_rows[image].assign(frame.begin(), frame.begin() + static_cast<std::ptrdiff_t>(2 * format.columns()));
  });

  std::ifstream rows(folder_ / "stats.csv");
  std::string line;
  std::getline(rows, line);
  double worst = 0;
  for (std::uint64_t id = 0; id < frames; ++id) {
    const std::vector<std::string> cells =
        std::getline(rows, line) ? split(line, ',') : std::vector<std::string>();
    if (cells.size() != 8 || cells[0] != std::to_string(id))
      throw RunError(fmt::format("the results lack frame {}", id));
    std::vector<std::uint16_t>& top = top_rows[id % period % pattern_.distinct];
    pattern_.stamp(id % period, reinterpret_cast<std::byte*>(top.data()));
    Totals totals = unstamped[id % period % pattern_.distinct];
    for (std::size_t column = 0; column < kStampedBins; ++column) totals.add(corrected_bin(top, 0, column));
    const auto expected = totals.columns();
    for (std::size_t i = 0; i < expected.size(); ++i) {
      // A minimum can be a difference that all but cancels, so it is judged on the scale of the mean.
      const double scale = std::max(std::abs(expected.at(i)), std::abs(expected[4]));
      const double error = std::abs(parse_number(cells[i + 2]).value_or(HUGE_VAL) - expected.at(i)) / scale;
      if (error > kTolerance) {
        throw RunError(fmt::format("frame {} has a wrong result: {} where the reference gives {}", id,
                                   cells[i + 2], expected.at(i)));
      }
      worst = std::max(worst, error);
    }
  }
  if (std::getline(rows, line)) throw RunError(fmt::format("the results have more than {} frames", frames));
  return worst;
}

std::string generate_step(const TestPattern& pattern, const std::string& more) {
  std::string kind = pattern.kind == TestPattern::Kind::scene ? "scene" : "noise";
  if (pattern.kind == TestPattern::Kind::poisson) kind = fmt::format("poisson, mean: {}", pattern.mean);
  if (pattern.diffraction) {
    const DiffractionScene::Settings& scene = pattern.diffraction->settings();
    kind = fmt::format("diffraction, mean: {}, rings: {}, spots: {}, hit_every: {}", scene.mean, scene.rings,
                       scene.spots, scene.hit_every);
  }
  return fmt::format(
      "  - {{type: generate, shape: {}, dtype: {}, pattern: {}, seed: {}, distinct: {}, stamp: {}{}}}\n",
      to_string(pattern.format.shape), name_of(pattern.format.dtype), kind, pattern.seed, pattern.distinct,
      pattern.stamped, more);
}

}  // namespace framewire
