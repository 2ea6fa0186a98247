#include <array>

#include "pipeline/step/recording_sink.h"
#include "stages/builtin_steps.h"
#include "stages/imaging/imaging_step.h"
#include "stages/imaging/statistics.h"
#include "stages/sinks/table_file.h"

namespace framewire::imaging {
namespace {

class StatsRecorder final : public Recorder {
 public:
  explicit StatsRecorder(std::unique_ptr<TableFile> table) : table_(std::move(table)) {}

  void record(const FrameStamp& frame, const std::byte* data) override {
    const Moments moments = *reinterpret_cast<const Moments*>(data);
    total_.merge(moments);
    if (!table_) return;
    const Statistics row = Statistics::from(moments);
    table_->add_row(std::array<TableFile::Cell, 8>{frame.id, frame.time_ns,
                                                   static_cast<std::uint64_t>(row.count), row.min, row.max,
                                                   row.sum, row.mean, row.std});
  }

  void commit() override {
    if (table_) table_->commit();
  }

  void close(Status stream_status) override {
    if (table_) table_->close(stream_status);
  }

  void describe(StepReport& report) const override {
    const Statistics all = Statistics::from(total_);
    report.summary = {{"count", all.count}, {"min", all.min},   {"max", all.max},
                      {"sum", all.sum},     {"mean", all.mean}, {"std", all.std}};
  }

 private:
  std::unique_ptr<TableFile> table_;
  Moments total_;
};

class Stats final : public ImagingStep {
 public:
  std::string name() const override { return "stats"; }
  std::string summary() const override {
    return "A row for each frame: frame, time_ns, count, min, max, sum, mean, std (of the population). NaN "
           "is skipped.";
  }
  Part part() const override { return Part::measure; }

  std::vector<Key> keys() const override {
    return {
        output_path_key(
            "A .jsonl or .csv file. With none, only the report has figures, for the whole stream.", false),
        overwrite_key()};
  }

  void check(const StepConfig& config) const override {
    if (const auto path = config.options.find<OutputPath>("path")) TableFile::check(*path);
  }

  std::vector<FileUse> files(const StepConfig& config, const StreamInfo* stream) const override {
    const auto pattern = config.options.find<OutputPath>("path");
    const auto path = pattern ? blaming_key("path", [&] { return pattern->resolve(stream); }) : std::nullopt;
    if (!path) return {};
    return {output_use(config, *path)};
  }

  bool may_write(const StepConfig& config, const std::filesystem::path& path) const override {
    const auto pattern = config.options.find<OutputPath>("path");
    return pattern && pattern->could_be(path);
  }

  void extend(PassDraft& draft, const StepConfig& /*config*/) const override { draft.pass.measures = true; }

  std::unique_ptr<Sink> make_result_sink(const StepConfig& config, const StreamInfo& stream,
                                         const StepContext& context) const override {
    std::unique_ptr<TableFile> table;
    for (const FileUse& file : files(config, &stream)) {
      table = std::make_unique<TableFile>(
          file.path, config.options.get<bool>("overwrite"),
          std::vector<std::string>{"frame", "time_ns", "count", "min", "max", "sum", "mean", "std"},
          context.control);
    }
    return make_recording_sink(config.name, std::make_unique<StatsRecorder>(std::move(table)),
                               context.control);
  }
};

}  // namespace
}  // namespace framewire::imaging

void framewire::add_stats(Registry& registry) { registry.add(std::make_unique<imaging::Stats>()); }
