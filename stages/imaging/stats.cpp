#include "stages/builtin_steps.h"
#include "stages/imaging/imaging_step.h"
#include "stages/imaging/measurement.h"
#include "stages/imaging/statistics.h"
#include "stages/sinks/table_step.h"

namespace framewire::imaging {
namespace {

std::vector<TableFile::Column> columns_of(const Measurement& measurement) {
  std::vector<std::string> prefixes{""};
  for (const auto& region : measurement.regions) prefixes.push_back(region.name + "_");
  std::vector<TableFile::Column> columns;
  for (const std::string& prefix : prefixes) {
    for (const char* figure : {"count", "min", "max", "sum", "mean", "std"})
      columns.push_back({prefix + figure});
    if (measurement.centroid)
      columns.insert(columns.end(), {{prefix + "centroid_row"}, {prefix + "centroid_column"}});
  }
  if (measurement.histogram)
    columns.insert(columns.end(), {{"histogram", measurement.histogram->bins}, {"below"}, {"above"}});
  return columns;
}

class StatsRecorder final : public TableRecorder {
 public:
  StatsRecorder(std::unique_ptr<TableFile> table, Measurement measurement)
      : TableRecorder(std::move(table)), measurement_(std::move(measurement)) {}

  void record(const FrameStamp& frame, const std::byte* data) override {
    total_.merge(*reinterpret_cast<const Moments*>(data));
    if (table() == nullptr) return;
    cells_.clear();
    for (const RegionSums& sums : measurement_.sums_in(data)) {
      const Statistics row = Statistics::from(sums.moments);
      cells_.insert(cells_.end(),
                    {static_cast<std::uint64_t>(row.count), row.min, row.max, row.sum, row.mean, row.std});
      const double weight = row.sum != 0 ? row.sum : NAN;
      if (measurement_.centroid) cells_.insert(cells_.end(), {sums.by_row / weight, sums.by_column / weight});
    }
    for (std::uint32_t i = 0; measurement_.histogram && i < measurement_.histogram->bins + 2; ++i)
      cells_.emplace_back(std::uint64_t{measurement_.counters_in(data)[i]});
    table()->add_row(frame, cells_);
  }

  void describe(StepReport& report) const override {
    const Statistics all = Statistics::from(total_);
    report.summary = {{"count", all.count}, {"min", all.min},   {"max", all.max},
                      {"sum", all.sum},     {"mean", all.mean}, {"std", all.std}};
  }

 private:
  Measurement measurement_;
  Moments total_;
  std::vector<TableFile::Cell> cells_;
};

class Stats final : public TableStep<ImagingStep> {
 public:
  std::string name() const override { return "stats"; }
  std::string summary() const override {
    return "A row for each frame: frame, time_ns, count, min, max, sum, mean, std (of the population). "
           "Invalid pixels and NaN "
           "are skipped.";
  }
  Part part() const override { return Part::measure; }
  bool fuses(const StepConfig& config) const override { return Measurement::from(config.options).is_plain(); }

  std::vector<Key> keys() const override { return with_table_keys(Measurement::keys()); }

  void check(const StepConfig& config) const override {
    TableStep::check(config);
    const Measurement measurement = Measurement::from(config.options);
    if (!measurement.is_plain() && !config.options.given("path"))
      throw InputError("regions, centroids and histograms go into its rows; give it a 'path'");
  }

  void extend(PassDraft& draft, const StepConfig& /*config*/) const override { draft.pass.measures = true; }

  Binding bind(const StepGroup& steps, const FrameFormat& input) const override {
    return Measurement::from(steps.front()->options).bind(input);
  }

  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat& input,
                                  Device& device) const override {
    const Measurement measurement = Measurement::from(steps.front()->options);
    // The pass has the CPU's widest vectors.
    if (measurement.is_plain() && device.gpu() == nullptr) return ImagingStep::make(steps, input, device);
    return measurement.make(*steps.front(), device);
  }

  std::unique_ptr<Sink> make_result_sink(const StepConfig& config, const StreamInfo& stream,
                                         const StepContext& context) const override {
    Measurement measurement = Measurement::from(config.options);
    auto table = open_table(config, stream, columns_of(measurement), context.control);
    return make_recording_sink(config, stream,
                               std::make_unique<StatsRecorder>(std::move(table), std::move(measurement)),
                               context.control);
  }
};

}  // namespace
}  // namespace framewire::imaging

void framewire::add_stats(Registry& registry) { registry.add(std::make_unique<imaging::Stats>()); }
