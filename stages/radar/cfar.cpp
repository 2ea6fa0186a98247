#include <fmt/core.h>

#include <array>
#include <cmath>
#include <span>

#include "pipeline/core/log.h"
#include "pipeline/step/kinds.h"
#include "stages/builtin_steps.h"
#include "stages/compute/transforms.h"
#include "stages/imaging/shield.h"
#include "stages/radar/cfar_maps.h"
#include "stages/radar/factor_table.h"
#include "stages/radar/search.h"
#include "stages/radar/zero_level.h"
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

std::size_t factor_bytes(const Detector& detector) {
  return Ring::stride_for(sizeof(float) * detector.column_kinds() *
                          (detector.factors_per_row > 0 ? detector.rows : 1));
}

/// Its scratch has the candidates, room for factors, and then the power if that is not its input.
class CfarTransform final : public Transform {
 public:
  CfarTransform(const StepConfig& config, const FrameFormat& input, Device& device)
      : detector_(detector_for(config, input)),
        power_(power_work(detector_, input)),
        noise_(Noise::find(config.attributes)),
        zero_(ZeroLevel::find(config.attributes, input.dtype)),
        pfa_(config.options.get<double>("pfa")),
        speeds_fall_(Axis::find(config.attributes, Axis::Of::rows).value_or(Axis{}).step < 0),
        factors_(upload(factors_for(noise_.frames), device)) {}

  void launch(const Launch& launch) override {
    Detector detector = detector_;
    const bool is_short = launch.frame.fullness < 1 && noise_.frames > 1;
    detector.factors = is_short ? put_factors_of_short_sum(launch) : factors_.as<float>();
    Launch search = launch;
    if (std::optional<PowerWork> power = power_) {
      power->zero = static_cast<float>(zero_.at(launch.frame.fullness));
      search.output = launch.scratch.after(candidate_bytes(detector) + factor_bytes(detector));
      map_packets(*power, search);
      search.input = search.output;
    }
    if (launch.stream == nullptr) return detect_on_cpu(detector, search);
    if constexpr (FRAMEWIRE_WITH_CUDA != 0) detect_on_gpu(detector, search);
  }

 private:
  std::vector<float> factors_for(double frames) const {
    const Looks maps = noise_.looks_of_frames(frames) * Looks::equal(power_ ? power_->planes : 1);
    return factor_table(detector_, noise_, maps, pfa_, speeds_fall_);
  }

  const float* put_factors_of_short_sum(Launch launch) const {
    // In a sum of sums, the last part may be one frame that outweighs all the rest.
    const std::vector<float> factors =
        factors_for(noise_.sums > 1 ? 1 : std::max(std::round(noise_.frames * launch.frame.fullness), 1.0));
    const Operand table = launch.scratch.after(candidate_bytes(detector_));
    for (std::size_t first = 0; first < factors.size(); first += PutWork::kMost) {
      PutWork work{static_cast<std::uint32_t>(std::min<std::size_t>(factors.size() - first, PutWork::kMost))};
      std::copy_n(&factors[first], work.packets, work.values.at);
      launch.output = table.after(first * sizeof(float));
      map_packets(work, launch);
    }
    return table.at<const float>(launch.frame.place);
  }

  Detector detector_;
  std::optional<PowerWork> power_;
  Noise noise_;
  ZeroLevel zero_;
  double pfa_;
  bool speeds_fall_;
  Buffer factors_;
};

class DetectionRecorder final : public TableRecorder {
 public:
  DetectionRecorder(std::unique_ptr<TableFile> table, const StepConfig& config, const FrameFormat& input)
      : TableRecorder(std::move(table)),
        name_(config.name),
        detector_(detector_for(config, input)),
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
        detection.training /
        static_cast<double>(detector_.training_cells(static_cast<int>(column) - detector_.first_column));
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
        {{"guard", rows_and_columns(),
          "Cells on each side that are left out of the noise. The default shrinks to fit.", "2"},
         {"train", rows_and_columns(),
          "Cells beyond those that give the noise. Rows wrap; at the column edges there are fewer. The "
          "default shrinks to fit.",
          "8"},
         {"pfa", kinds::number(1e-30, 0.5), "The chance that a cell of noise is above its threshold.",
          "1e-6"},
         {"combine", kinds::one_of({"none", "sum"}), "Searches each plane, or the sum of their power.",
          "none"},
         {"peaks", kinds::boolean(), "Keeps only cells that none of the eight around them exceeds.", "true"},
         {"max_detections", kinds::integer(1, 1 << 24),
          "For each frame. The strongest are kept, and the rest counted.", "4096"}});
  }

  Binding bind(const StepGroup& steps, const FrameFormat& input) const override {
    return imaging::with_room_to_shield(bind_search(*steps.front(), input), *steps.front());
  }

  static Binding bind_search(const StepConfig& config, const FrameFormat& input) {
    const Detector detector = detector_for(config, input);
    return {.result_bytes =
                DetectionList::bytes_for(std::min<std::size_t>(detector.max_detections, cells_of(detector))),
            .scratch_bytes = candidate_bytes(detector) + factor_bytes(detector) +
                             (power_work(detector, input) ? cells_of(detector) * sizeof(float) : 0),
            .constant_bytes = factor_bytes(detector)};
  }

  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat& input,
                                  Device& device) const override {
    const StepConfig& config = *steps.front();
    return imaging::shield_input(std::make_unique<CfarTransform>(config, input, device),
                                 bind_search(config, input), config, NAN, device);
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
    const Detector detector = detector_for(config, config.input);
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
