#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <random>

#include "apps/sample_jobs/files.h"
#include "config/loader/load_config.h"
#include "framewire/invalid_pixels.h"
#include "pipeline/base/device/gpu.h"
#include "pipeline/engine/pipeline.h"
#include "pipeline/engine/plan/planner.h"
#include "stages/builtin_steps.h"
#include "stages/imaging/statistics.h"
#include "stages/sources/test_pattern.h"

namespace framewire {
namespace {

std::vector<double> as_doubles(const std::vector<std::byte>& bytes, const FrameFormat& format) {
  return visit_component(format.dtype, [&]<class T>(T) {
    const auto* values = reinterpret_cast<const T*>(bytes.data());
    return std::vector<double>(values, values + format.elements());
  });
}

void put_nan(std::vector<double>& values, const InvalidRule& rule) {
  for (double& value : values) {
    if (value == rule.equal || value < rule.below.value_or(-HUGE_VAL) ||
        value >= rule.at_least.value_or(HUGE_VAL))
      value = NAN;
  }
}

/// A random chain of the three steps on a random frame, and the same in plain loops.
class RandomPass {
 public:
  RandomPass(unsigned seed, Device& device) : random_(seed), device_(device) {
    constexpr std::array kTypes{DType::u8,  DType::i8,  DType::u16, DType::i16,
                                DType::u32, DType::i32, DType::f32, DType::f64};
    constexpr std::array kFactors{1U, 2U, 4U, 1U, 2U, 4U, 3U, 7U, 5U};
    factor_ = kFactors.at(random_() % kFactors.size());
    corrects_ = random_() % 2 == 0;
    mean_ = random_() % 2 == 0;
    const std::uint64_t columns =
        (2 + random_() % (seed % 8 == 0 ? 1200 : 40)) * 4 + (random_() % 3 == 0 ? random_() % 4 : 0);
    format_ = {{1 + random_() % 2, 7 + random_() % 60, columns}, kTypes.at(seed % kTypes.size())};
    frame_.resize(format_.bytes());
    TestPattern{.format = format_, .seed = seed}.draw(0, frame_.data());
    raw_ = as_doubles(frame_, format_);
    if (random_() % 3 != 0) make_some_invalid();
  }

  /// Launches of 1 to 8 frames must give each what it gets alone, which check() compares with plain loops.
  void check_batches() {
    corrects_ = true;
    const Registry registry = builtin_steps();
    constexpr std::array kFills{"", ", fill: 7", ", saturation: 100"};
    const std::string text = config_text(kMostFrames, kFills.at(random_() % kFills.size()));
    SCOPED_TRACE(text);
    const PipelineConfig config = parse_config(text, folder_ / "c.yaml", registry);
    Pipeline pipeline(make_plan(config, {format_, attributes_}, true), device_);
    std::vector<Descriptor> frames;
    for (std::uint32_t slot = 0; slot < kMostFrames; ++slot) {
      std::ranges::rotate(frame_, frame_.begin() + 8 * static_cast<std::ptrdiff_t>(slot));
      if (format_.dtype == DType::f32)
        reinterpret_cast<float*>(frame_.data())[slot] = slot < 4 ? NAN : INFINITY;
      device_.copy_now(pipeline.rings[0].slot(slot), frame_.data(), frame_.size());
      frames.push_back({{slot, kMostFrames - 1 - slot}, slot, random_() % 4 == 0 ? kMissingBands : 0});
    }
    const std::size_t size = 2 + random_() % (kMostFrames - 1);
    const Outcome alone = launch_by(1, frames, pipeline);
    for (const std::size_t together : {size, std::size_t{kMostFrames}}) {
      const Outcome batched = launch_by(together, frames, pipeline);
      EXPECT_TRUE(batched.pixels == alone.pixels) << together << " at once";
      EXPECT_TRUE(batched.moments == alone.moments) << together << " at once";
      EXPECT_EQ(batched.bad_pixels, alone.bad_pixels) << together << " at once";
    }
  }

  /// The frame is the last of `company + 1` in its launch.
  void check(std::uint32_t company) {
    const Registry registry = builtin_steps();
    const std::string text = config_text(company + 3, "");
    SCOPED_TRACE(text);
    const PipelineConfig config = parse_config(text, folder_ / "c.yaml", registry);
    Pipeline pipeline(make_plan(config, {format_, attributes_}, device_.gpu() != nullptr), device_);
    const Plan::Operation& operation = pipeline.plan.operations.at(0);
    const Ring& output = pipeline.rings[operation.output.value_or(0)];
    device_.copy_now(pipeline.rings[0].slot(1), frame_.data(), frame_.size());
    std::vector<Descriptor> frames;
    frames.reserve(company + 1);
    for (std::uint32_t i = 0; i < company; ++i) frames.push_back({{0, 3 + i}, 0, kMissingBands});
    frames.push_back({{1, 1}, 0, kMissingBands});
    const auto stream = device_.make_stream();
    if (device_.gpu() != nullptr) pipeline.segments[0].warm_up();
    // Twice, as the scratch must be left ready for the next frame.
    for (int pass = 0; pass < 2; ++pass) pipeline.segments[0].enqueue_together(*stream, frames);
    stream->synchronize();

    std::vector<std::byte> bytes(3 * output.stride());
    device_.copy_now(bytes.data(), output.slot(0), bytes.size());
    const auto first = bytes.begin() + static_cast<std::ptrdiff_t>(output.stride());
    const auto end = first + static_cast<std::ptrdiff_t>(output.frame_bytes());
    std::vector<double> actual = raw_;
    if (operation.output) {
      actual = as_doubles({first, end}, pipeline.plan.values[*operation.output].format);
      put_nan(actual, InvalidRule::find(pipeline.plan.config->steps.back().attributes));
    }
    std::fill(first, end, std::byte{});
    EXPECT_EQ(std::ranges::count(bytes, std::byte{}), std::ssize(bytes)) << "it wrote outside its lane";
    check_pixels(actual);
    std::erase_if(actual, [](double value) { return std::isnan(value); });
    check_statistics(actual, *reinterpret_cast<const imaging::Moments*>(
                                 pipeline.rings[operation.result.value_or(0)].slot(1)));
  }

 private:
  static constexpr std::uint32_t kMissingBands = 2;
  static constexpr std::uint32_t kMostFrames = 8;

  struct Outcome {
    std::vector<std::byte> pixels;
    std::vector<std::byte> moments;
    double bad_pixels = 0;
  };

  Outcome launch_by(std::size_t together, std::span<const Descriptor> frames, Pipeline& pipeline) {
    Segment& segment = pipeline.segments[0];
    const Buffer& pixels = pipeline.rings[segment.operation().output.value_or(0)].buffer();
    const Buffer& moments = pipeline.rings[segment.operation().result.value_or(0)].buffer();
    Outcome outcome{std::vector(pixels.size(), std::byte{0x55}),
                    std::vector(moments.size(), std::byte{0x55})};
    device_.copy_now(pixels.data(), outcome.pixels.data(), pixels.size());
    std::ranges::copy(outcome.moments, moments.data());
    const auto stream = device_.make_stream();
    for (std::size_t first = 0; first < frames.size(); first += together)
      segment.enqueue_together(*stream, frames.subspan(first, std::min(together, frames.size() - first)));
    stream->synchronize();
    device_.copy_now(outcome.pixels.data(), pixels.data(), pixels.size());
    std::copy_n(moments.data(), moments.size(), outcome.moments.begin());
    StepReport report;
    segment.stages().front().transform->describe(report);
    const double bad_so_far = report.summary.at("bad_pixels");
    outcome.bad_pixels = bad_so_far - std::exchange(bad_so_far_, bad_so_far);
    return outcome;
  }

  void make_some_invalid() {
    std::vector<double> sorted = raw_;
    std::ranges::sort(sorted);
    InvalidRule rule;
    if (random_() % 2 == 0) rule.below = sorted[sorted.size() / 100] + 0.25;
    if (random_() % 2 == 0) rule.equal = sorted[sorted.size() / 2];
    if (random_() % 2 == 0) rule.at_least = sorted[sorted.size() * 99 / 100];
    rule.store(attributes_);
    put_nan(raw_, rule);
    PixelMask mask(random_() % 2 * raw_.size());
    for (std::size_t i = 0; i < mask.size(); ++i) {
      mask[i] = random_() % 50 == 0 ? 1 : 0;
      if (mask[i] != 0) raw_[i] = NAN;
    }
    store_mask(attributes_, mask);
    if (format_.planes() > 1 || random_() % 2 == 0) return;
    store_band_rows(attributes_, std::array<BandRows, 2>{{{{0, 3}, 1}, {{3, 2}, kMissingBands}}});
    std::fill_n(&raw_[3 * format_.columns()], 2 * format_.columns(), NAN);
  }

  std::string map_key(const char* name, std::vector<float>& map) {
    map.resize(format_.rows() * format_.columns());
    for (float& value : map) value = std::uniform_real_distribution<float>(0.5F, 2)(random_);
    std::ofstream(folder_ / name).write(reinterpret_cast<const char*>(map.data()), std::ssize(map) * 4);
    return fmt::format("{0}: {{path: {0}, shape: [{1}, {2}], dtype: f32}}", name, format_.rows(),
                       format_.columns());
  }

  std::string config_text(std::uint32_t lanes, const std::string& correct_keys) {
    std::string text = fmt::format(
        "lanes: {0}\npipeline:\n- {{type: generate, slots: {0}, shape: {1}, dtype: {2}, memory: {3}}}\n",
        lanes, to_string(format_.shape), name_of(format_.dtype), device_.gpu() != nullptr ? "gpu" : "host");
    if (corrects_)
      text += fmt::format("- {{type: correct, {}, {}{}}}\n", map_key("dark", dark_), map_key("gain", gain_),
                          correct_keys);
    if (factor_ > 1)
      text += fmt::format("- {{type: bin, factor: {}, mode: {}}}\n", factor_, mean_ ? "mean" : "sum");
    return text + "- {type: stats}\n";
  }

  void check_pixels(const std::vector<double>& actual) const {
    const std::size_t rows = format_.rows() / factor_;
    const std::size_t columns = format_.columns() / factor_;
    ASSERT_EQ(actual.size(), format_.planes() * rows * columns);
    for (std::size_t bin = 0; bin < actual.size(); ++bin) {
      double sum = 0;
      double magnitude = 0;
      double valid = 0;
      for (std::size_t i = 0; i < factor_ * factor_; ++i) {
        const std::size_t at = (bin / columns % rows * factor_ + i / factor_) * format_.columns() +
                               bin % columns * factor_ + i % factor_;
        double value = raw_[bin / (rows * columns) * format_.rows() * format_.columns() + at];
        if (corrects_) value = (value - dark_[at]) * gain_[at];
        if (mean_ && std::isnan(value)) continue;
        ++valid;
        sum += value;
        magnitude += std::abs(value);
      }
      const double scale = mean_ ? valid : 1;
      ASSERT_EQ(std::isnan(actual[bin]), std::isnan(sum / scale)) << "bin " << bin;
      if (std::isnan(actual[bin])) continue;
      const bool exact = !corrects_ && !mean_ && traits_of(format_.dtype).kind != NumberKind::floating;
      ASSERT_NEAR(actual[bin], sum / scale, exact ? 0 : 1e-6 * magnitude / scale) << "bin " << bin;
    }
  }

  static void check_statistics(const std::vector<double>& values, const imaging::Moments& moments) {
    const auto found = imaging::Statistics::from(moments);
    const auto count = static_cast<double>(values.size());
    ASSERT_EQ(found.count, count);
    if (values.empty()) return;
    double mean = 0;
    double variance = 0;
    for (const double value : values) mean += value / count;
    for (const double value : values) variance += (value - mean) * (value - mean) / count;
    EXPECT_EQ(found.min, std::ranges::min(values));
    EXPECT_EQ(found.max, std::ranges::max(values));
    EXPECT_NEAR(found.mean, mean, 1e-9 * (std::abs(mean) + std::sqrt(variance)));
    EXPECT_NEAR(found.std, std::sqrt(variance), 1e-9 * std::sqrt(variance));
  }

  std::mt19937 random_;
  Device& device_;
  TemporaryFolder folder_;
  FrameFormat format_;
  std::size_t factor_ = 1;
  bool corrects_ = false;
  bool mean_ = false;
  std::vector<std::byte> frame_;
  /// With NaN for the invalid.
  std::vector<double> raw_;
  TextMap attributes_;
  std::vector<float> dark_;
  std::vector<float> gain_;
  double bad_so_far_ = 0;
};

class ImagePass : public testing::TestWithParam<std::string> {};

TEST_P(ImagePass, MatchesPlainLoopsForAnyTypeShapeAndFactor) {
  if (GetParam() == "gpu" && count_gpus().count == 0) GTEST_SKIP() << count_gpus().reason;
  const std::unique_ptr<Device> device = GetParam() == "gpu" ? open_gpu(0) : open_cpu();
  for (unsigned seed = 0; seed < 200 && !HasFailure(); ++seed)
    RandomPass(seed, *device).check(GetParam() == "gpu" ? seed / 8 % 8 : 0);
}

TEST(ImagePassBatches, GiveAFrameTheSameBitsAsAlone) {
  if (count_gpus().count == 0) GTEST_SKIP() << count_gpus().reason;
  const std::unique_ptr<Device> device = open_gpu(0);
  for (unsigned seed = 0; seed < 160 && !HasFailure(); ++seed) RandomPass(seed, *device).check_batches();
}

INSTANTIATE_TEST_SUITE_P(On, ImagePass, testing::Values("cpu", "gpu"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace framewire
