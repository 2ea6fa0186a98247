#include "stages/imaging/imaging_step.h"
#include "stages/imaging/measurement.h"
#include "stages/imaging/statistics.h"

namespace framewire::imaging {
namespace {

std::vector<Column> columns_of(const Measurement& measurement) {
  std::vector<std::string> prefixes{""};
  for (const auto& region : measurement.regions) prefixes.push_back(region.name + "_");
  std::vector<Column> columns;
  for (const std::string& prefix : prefixes) {
    columns.push_back({prefix + "count", DType::u64});
    for (const char* figure : {"min", "max", "sum", "mean", "std"}) columns.push_back({prefix + figure});
    if (measurement.centroid)
      columns.insert(columns.end(), {{prefix + "centroid_row"}, {prefix + "centroid_column"}});
  }
  if (measurement.histogram) {
    columns.insert(columns.end(), {{"histogram", DType::u64, "", measurement.histogram->bins},
                                   {"below", DType::u64},
                                   {"above", DType::u64}});
  }
  return columns;
}

FrameFormat rows_of(const Measurement& measurement) {
  return FrameFormat::of_table(columns_of(measurement), 1, 1);
}

/// Turns a frame's sums into what users read.
class StatsFinisher final : public Transform {
 public:
  explicit StatsFinisher(const StepConfig& config)
      : measurement_(Measurement::from(config.options)), rows_(rows_of(measurement_)) {}

  void launch(const Launch& launch) override {
    const auto* result = launch.input.at<const std::byte>(launch.frame.place);
    total_.merge(*reinterpret_cast<const Moments*>(result));
    row_.clear();
    for (const RegionSums& sums : measurement_.sums_in(result)) {
      const Statistics one = Statistics::from(sums.moments);
      row_.insert(row_.end(),
                  {static_cast<std::uint64_t>(one.count), one.min, one.max, one.sum, one.mean, one.std});
      const double weight = one.sum != 0 ? one.sum : NAN;
      if (measurement_.centroid) row_.insert(row_.end(), {sums.by_row / weight, sums.by_column / weight});
    }
    std::ranges::copy(row_, launch.figures);
    for (std::uint32_t i = 0; measurement_.histogram && i < measurement_.histogram->bins + 2; ++i)
      row_.emplace_back(measurement_.counters_in(result)[i]);
    TableWriter(rows_, launch.outputs[0].at<std::byte>(launch.frame.place)).add_row(row_);
  }

  void describe(StepReport& report) const override {
    const Statistics all = Statistics::from(total_);
    report.summary = {{"count", all.count}, {"min", all.min},   {"max", all.max},
                      {"sum", all.sum},     {"mean", all.mean}, {"std", all.std}};
  }

 private:
  Measurement measurement_;
  FrameFormat rows_;
  Moments total_;
  std::vector<Number> row_;
};

class Stats final : public ImagingStep {
 public:
  std::string name() const override { return "stats"; }
  std::string summary() const override {
    return "The table stats.rows, with a row for each frame: count, min, max, sum, mean, std (of the "
           "population). "
           "Those are figures too, such as stats.mean. Invalid pixels and NaN are skipped.";
  }
  bool changes_frames() const override { return false; }
  std::string table() const override { return "rows"; }
  Position position() const override { return Position::measure; }
  bool fuses(const StepConfig& config) const override { return Measurement::from(config.options).is_plain(); }

  std::vector<Key> keys() const override { return Measurement::keys(); }

  void check(const StepConfig& config) const override {
    const Measurement measurement = Measurement::from(config.options);
    if (!measurement.is_plain() && config.table_writer == nullptr && !config.is_named_later)
      throw InputError("regions, centroids and histograms go into its rows; give it a 'path'");
  }

  void extend(PassDraft& draft, const StepConfig& /*config*/) const override { draft.pass.measures = true; }

  Binding bind(const StepGroup& steps, const FrameFormat& input) const override {
    const Measurement measurement = Measurement::from(steps.front()->options);
    Binding binding = measurement.bind(input);
    binding.outputs = {{table(), rows_of(measurement)}};
    for (const Column& column : columns_of(measurement)) {
      if (column.length > 0) break;
      binding.figures.push_back({column.name, column.dtype});
    }
    return binding;
  }

  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat& input,
                                  Device& device) const override {
    const Measurement measurement = Measurement::from(steps.front()->options);
    // The pass has the CPU's widest vectors.
    if (measurement.is_plain() && device.gpu() == nullptr) return ImagingStep::make(steps, input, device);
    return measurement.make(*steps.front(), device);
  }

  std::unique_ptr<Transform> make_finisher(const StepConfig& config) const override {
    return std::make_unique<StatsFinisher>(config);
  }
};

}  // namespace
}  // namespace framewire::imaging

namespace framewire {

void add_stats(Registry& registry) { registry.add(std::make_unique<imaging::Stats>()); }

}  // namespace framewire
