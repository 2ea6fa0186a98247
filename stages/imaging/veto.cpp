#include <array>

#include "pipeline/frame/pixel_bounds.h"
#include "pipeline/step/kinds.h"
#include "stages/builtin_steps.h"
#include "stages/compute/transforms.h"
#include "stages/imaging/reduce.h"
#include "stages/imaging/region.h"
#include "stages/imaging/scan_checks.h"
#include "stages/sinks/table_step.h"

namespace framewire::imaging {
namespace {

class VetoRecorder final : public TableRecorder {
 public:
  using TableRecorder::TableRecorder;

  void record(const FrameStamp& frame, const std::byte* data) override {
    const auto [kept, pixels] = *reinterpret_cast<const VetoResult*>(data);
    ++(kept != 0 ? kept_ : vetoed_);
    if (table() != nullptr)
      table()->add_row(frame, std::array<TableFile::Cell, 2>{std::uint64_t{pixels}, std::uint64_t{kept}});
  }

  void describe(StepReport& report) const override {
    report.summary = {{"kept", kept_}, {"vetoed", vetoed_}};
  }

 private:
  double kept_ = 0;
  double vetoed_ = 0;
};

class Veto final : public TableStep<TransformType> {
 public:
  std::string name() const override { return "veto"; }
  std::string summary() const override {
    return "Passes on only the frames with enough pixels over a threshold. Its rows are frame, time_ns, "
           "pixels, kept.";
  }
  /// It changes which there are.
  bool changes_frames() const override { return true; }

  std::vector<Key> keys() const override {
    return with_table_keys(
        {{"threshold", kinds::number(), "A valid pixel counts if it is above this.", "", true},
         {"min_pixels", kinds::integer(0), "A frame is kept with at least so many.", "1"},
         {"max_pixels", kinds::integer(0), "And with at most so many. By default, any number."}});
  }

  void check(const StepConfig& config) const override {
    TableStep::check(config);
    if (config.options.find<std::int64_t>("max_pixels").value_or(kinds::kLargest) <
        config.options.get<std::int64_t>("min_pixels"))
      throw KeyError("max_pixels", "is below 'min_pixels', so no frame would be kept; raise it");
  }

  Binding bind(const StepGroup& /*steps*/, const FrameFormat& input) const override {
    require_real(input);
    return {.result_bytes = sizeof(VetoResult),
            .scratch_bytes = kReductionScratchBytes,
            .obeys_doorbell = true,
            .vetoes = true};
  }

  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat& input,
                                  Device& device) const override {
    const Options& options = steps.front()->options;
    return visit_component(input.dtype, [&]<class Pixel>(Pixel) {
      const std::optional<Pixel> lowest = lowest_above<Pixel>(options.get<double>("threshold"));
      const VetoPart<Pixel> part{
          lowest.value_or(0), lowest.has_value(),
          static_cast<double>(options.get<std::int64_t>("min_pixels")),
          static_cast<double>(options.find<std::int64_t>("max_pixels").value_or(kinds::kLargest))};
      return std::make_unique<FunctionTransform>(
          [reduce = Reduction<Pixel, VetoPart<Pixel>>{part, multiprocessors_of(device)},
           scan = Scan::flat(input.elements()), checks = ScanChecks(*steps.front(), device)](
              const Launch& launch) { reduce(checks.for_frame(scan, launch), launch); });
    });
  }

  std::unique_ptr<Sink> make_result_sink(const StepConfig& config, const StreamInfo& stream,
                                         const StepContext& context) const override {
    return make_recording_sink(
        config, stream,
        std::make_unique<VetoRecorder>(open_table(config, stream, {{"pixels"}, {"kept"}}, context.control)),
        context.control);
  }
};

}  // namespace
}  // namespace framewire::imaging

void framewire::add_veto(Registry& registry) { registry.add(std::make_unique<imaging::Veto>()); }
