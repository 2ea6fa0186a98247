#include <fmt/core.h>

#include <array>
#include <cmath>
#include <span>

#include "pipeline/core/log.h"
#include "pipeline/step/kinds.h"
#include "stages/builtin_steps.h"
#include "stages/compute/transforms.h"
#include "stages/radar/detector.h"
#include "stages/radar/radar_maps.h"
#include "stages/radar/threshold.h"
#include "stages/sinks/table_step.h"

namespace framewire::radar {
namespace {

using Pair = std::vector<std::int64_t>;

ValueKind rows_and_columns() {
  const std::string description = "[rows, columns], or one number for both";
  return {description, [description](const Node& node) {
            auto pair = std::any_cast<Pair>(kinds::integer_list(0, 1 << 20).parse(node));
            if (node.kind == Node::Kind::scalar) pair.push_back(pair.front());
            if (pair.size() != 2) kinds::throw_expected(description, node);
            return std::any(pair);
          }};
}

bool sums_planes(const Options& options) { return options.get<std::string>("combine") == "sum"; }

std::uint64_t training_cells(const Detector& detector, int column) {
  const auto box = [&](int down, int across) {
    return std::int64_t{2 * down + 1} *
           (std::min(column + across, detector.columns - 1) - std::max(column - across, 0) + 1);
  };
  return box(detector.down.both(), detector.across.both()) - box(detector.down.guard, detector.across.guard);
}

Detector detector_for(const Options& options, const FrameFormat& input) {
  if (input.dtype != DType::f32 && input.dtype != DType::cf32) {
    throw InputError(fmt::format(
        "takes power as f32, or cf32, and its frames are {}; put 'doppler' or 'convert' before it",
        name_of(input.dtype)));
  }
  const auto reach = [&](std::size_t axis) {
    return Detector::Reach{static_cast<int>(options.get<Pair>("guard")[axis]),
                           static_cast<int>(options.get<Pair>("train")[axis])};
  };
  const Detector detector{sums_planes(options) ? 1 : static_cast<int>(input.planes()),
                          static_cast<int>(input.rows()),
                          static_cast<int>(input.columns()),
                          reach(0),
                          reach(1),
                          options.get<bool>("peaks"),
                          static_cast<std::uint32_t>(options.get<std::int64_t>("max_detections"))};
  if (2 * detector.down.both() + 1 > detector.rows) {
    throw KeyError(
        "train",
        fmt::format(
            "with 'guard' it spans {} rows, and the frames have {}; lower the two, to [0, N] for one row",
            2 * detector.down.both() + 1, detector.rows));
  }
  if (detector.across.both() > static_cast<int>(kFarthestTrainingColumn)) {
    throw KeyError("train",
                   fmt::format("with 'guard' it reaches {} columns, and the limit is {}; lower the two",
                               detector.across.both(), kFarthestTrainingColumn));
  }
  if (training_cells(detector, detector.columns / 2) == 0)
    throw KeyError("train", "leaves a cell with nothing to train on; raise it, or lower 'guard'");
  return detector;
}

std::size_t cells_of(const Detector& detector) {
  return std::size_t{1} * detector.planes * detector.rows * detector.columns;
}

/// Room for all that can be found, so that which are kept never depends on which came first.
std::size_t candidate_bytes(const Detector& detector) {
  const std::size_t peaks =
      std::size_t{1} * detector.planes * ((detector.rows + 1) / 2) * ((detector.columns + 1) / 2);
  return Ring::stride_for(DetectionList::bytes_for(detector.peaks ? peaks : cells_of(detector)));
}

std::optional<PowerWork> power_work(const Detector& detector, const FrameFormat& input) {
  const PowerWork work{static_cast<std::uint32_t>(cells_of(detector)),
                       static_cast<std::uint32_t>(input.planes() / detector.planes),
                       input.dtype == DType::cf32};
  return work.planes > 1 || work.is_complex ? std::optional(work) : std::nullopt;
}

std::vector<float> factors_for(const Detector& detector, std::uint64_t looks, double pfa) {
  std::map<std::uint64_t, float> by_cells;
  std::vector<float> factors;
  for (int column = 0; column < detector.columns; ++column) {
    const auto [known, is_new] = by_cells.try_emplace(training_cells(detector, column));
    if (is_new) known->second = static_cast<float>(threshold_factor(known->first, looks, pfa));
    factors.push_back(known->second);
  }
  return factors;
}

class DetectionRecorder final : public TableRecorder {
 public:
  DetectionRecorder(std::unique_ptr<TableFile> table, const StepConfig& config, const FrameFormat& input)
      : TableRecorder(std::move(table)),
        name_(config.name),
        detector_(detector_for(config.options, input)),
        ranges_(Axis::find(config.attributes, Axis::Of::columns)),
        speeds_(Axis::find(config.attributes, Axis::Of::rows)) {}

  void record(const FrameStamp& frame, const std::byte* data) override {
    const auto& list = *reinterpret_cast<const DetectionList*>(data);
    const std::uint32_t kept = std::min(list.found, detector_.max_detections);
    detections_ += kept;
    omitted_ += list.found - kept;
    if (kept < list.found)
      log::sparingly(
          name_ +
          ": a frame has more than 'max_detections', so its weakest are left out; the report counts them");
    if (table() == nullptr) return;
    in_order_.assign(list.items(), list.items() + kept);
    std::ranges::sort(in_order_, {}, &Detection::cell);
    for (const Detection& detection : in_order_) add_row(frame, detection);
  }

  void describe(StepReport& report) const override {
    report.summary = {{"detections", detections_}, {"omitted", omitted_}};
  }

 private:
  void add_row(const FrameStamp& frame, const Detection& detection) const {
    const std::uint64_t line = detection.cell / detector_.columns;
    const std::uint64_t row = line % detector_.rows;
    const std::uint64_t column = detection.cell % detector_.columns;
    const double power = detection.power;
    const double noise =
        detection.training / static_cast<double>(training_cells(detector_, static_cast<int>(column)));
    const auto place = [](const std::optional<Axis>& axis, const char* unit, std::uint64_t index) {
      return axis && axis->unit == unit ? axis->at(static_cast<double>(index)) : NAN;
    };
    table()->add_row(
        frame, std::array<TableFile::Cell, 8>{line / detector_.rows, row, column, power, noise,
                                              10 * std::log10(power / noise), place(ranges_, "m", column),
                                              place(speeds_, "m/s", row)});
  }

  std::string name_;
  Detector detector_;
  std::optional<Axis> ranges_;
  std::optional<Axis> speeds_;
  std::vector<Detection> in_order_;
  double detections_ = 0;
  double omitted_ = 0;
};

class Cfar final : public TableStep<TransformType> {
 public:
  std::string name() const override { return "cfar"; }
  std::string summary() const override {
    return "Cell-averaging detection. A row for each: frame, time_ns, plane, row, column, power, noise, "
           "snr_db, range_m, "
           "velocity_mps.";
  }

  std::vector<Key> keys() const override {
    return with_table_keys(
        {{"guard", rows_and_columns(), "Cells on each side that are left out of the noise.", "2"},
         {"train", rows_and_columns(),
          "Cells beyond those that give the noise. Rows wrap; at the column edges there are fewer.", "8"},
         {"pfa", kinds::number(1e-30, 0.5), "The chance that a cell of noise is above its threshold.",
          "1e-6"},
         {"combine", kinds::one_of({"none", "sum"}), "Searches each plane, or the sum of their power.",
          "none"},
         {"peaks", kinds::boolean(), "Keeps only cells that none of the eight around them exceeds.", "true"},
         {"max_detections", kinds::integer(1, 1 << 24),
          "For each frame. The strongest are kept, and the rest counted.", "4096"}});
  }

  Binding bind(const StepGroup& steps, const FrameFormat& input) const override {
    const Detector detector = detector_for(steps.front()->options, input);
    return {.result_bytes =
                DetectionList::bytes_for(std::min<std::size_t>(detector.max_detections, cells_of(detector))),
            .scratch_bytes = candidate_bytes(detector) +
                             (power_work(detector, input) ? cells_of(detector) * sizeof(float) : 0),
            .constant_bytes = input.columns() * sizeof(float)};
  }

  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat& input,
                                  Device& device) const override {
    const Options& options = steps.front()->options;
    Detector detector = detector_for(options, input);
    std::vector<Buffer> constants;
    constants.push_back(
        upload(factors_for(detector, input.planes() / detector.planes, options.get<double>("pfa")), device));
    detector.factors = constants.front().as<float>();
    const auto detect = [detector, power = power_work(detector, input)](Launch launch) {
      if (power) {
        launch.output = launch.scratch.after(candidate_bytes(detector));
        map_packets(*power, launch);
        launch.input = launch.output;
      }
      if (launch.stream == nullptr) return detect_on_cpu(detector, launch);
      if constexpr (FRAMEWIRE_WITH_CUDA != 0) detect_on_gpu(detector, launch);
    };
    return std::make_unique<FunctionTransform>(detect, std::move(constants));
  }

  std::unique_ptr<Sink> make_result_sink(const StepConfig& config, const StreamInfo& stream,
                                         const StepContext& context) const override {
    auto table = open_table(
        config, stream,
        {{"plane"}, {"row"}, {"column"}, {"power"}, {"noise"}, {"snr_db"}, {"range_m"}, {"velocity_mps"}},
        context.control, TableFile::Rows::any_number);
    return make_recording_sink(config, stream,
                               std::make_unique<DetectionRecorder>(std::move(table), config, stream.format),
                               context.control, true);
  }

  std::vector<Mark> marks(const StepConfig& config, const std::byte* result) const override {
    const Detector detector = detector_for(config.options, config.input);
    const auto& list = *reinterpret_cast<const DetectionList*>(result);
    std::vector<Mark> marks;
    for (const Detection& one : std::span(list.items(), std::min(list.found, detector.max_detections))) {
      const std::uint64_t line = one.cell / detector.columns;
      marks.push_back({sums_planes(config.options) ? std::nullopt : std::optional(line / detector.rows),
                       line % detector.rows, one.cell % static_cast<std::uint64_t>(detector.columns)});
    }
    return marks;
  }
};

}  // namespace
}  // namespace framewire::radar

void framewire::add_cfar(Registry& registry) { registry.add(std::make_unique<radar::Cfar>()); }
