#include "pipeline/engine/run_stream.h"

#include <future>

#include "pipeline/core/log.h"
#include "pipeline/device/gpu.h"
#include "pipeline/engine/dispatcher.h"
#include "pipeline/plan/device_choice.h"
#include "pipeline/plan/planner.h"

namespace framewire {
namespace {

/// Everything that lives for one stream. Members are in the order that they depend on each other.
class StreamRun {
 public:
  StreamRun(const PipelineConfig& config, RunControl& control, const RunOptions& options)
      : config_(config),
        control_(control),
        options_(options),
        pollers_(config.settings.cores, config.settings.busy_poll) {
    for (const StepConfig& step : config.steps) {
      StepReport& entry = report_.steps.emplace_back();
      entry.name = step.name;
      entry.type = step.type->name();
    }
  }

  Report run() {
    const TimePoint start = Clock::now();
    guarded([this] {
      if (set_up()) flow();
    });
    finish();
    report_.outcome = control_.outcome();
    report_.fallbacks = control_.fallbacks();
    report_.elapsed_s = to_seconds(Clock::now() - start);
    return std::move(report_);
  }

 private:
  template <class Work>
  void guarded(Work work) {
    try {
      work();
    } catch (const std::exception& error) {
      control_.halt_with(Failure::from(error));
    }
  }

  /// Returns false if the run was stopped first.
  bool set_up() {
    if (options_.device == nullptr) own_device_ = open_device(config_, control_);
    device_ = own_device_ ? own_device_.get() : options_.device;
    report_.device = device_->name();
    const StepContext context{*device_, control_, pollers_};
    source_ = config_.source_type().make(config_.source(), context);
    std::optional<StreamInfo> stream = source_->await_stream();
    if (!stream) return false;
    stream->started_ns = utc_now_ns();
    report_.stream = stream;
    pollers_.suit_frames(stream->format.bytes());

    assembly_ = std::make_unique<Assembly>(plan_for(*stream), *device_);
    dispatcher_ = std::make_unique<Dispatcher>(*assembly_, *source_, context, options_);
    if (!assembly_->open_sinks(*stream, context)) return false;
    source_->start(assembly_->rings.front(), *dispatcher_);
    return true;
  }

  Plan plan_for(const StreamInfo& stream) const {
    Gpu* gpu = device_->gpu();
    Plan plan =
        make_plan(config_, stream.format, gpu != nullptr, gpu != nullptr ? &gpu->properties() : nullptr);
    Problems problems;
    check_files(config_, &stream, problems);
    problems.throw_if_any();
    check_fit(plan, available_host_bytes(), gpu != nullptr ? gpu->available_bytes() : 0);
    return plan;
  }

  void flow() {
    std::promise<void> ended;
    std::jthread engine = pollers_.start("engine", [&] {
      guarded([this] {
        dispatcher_->run();
        flowed_ = true;
      });
      dispatcher_->stop_launchers();
      ended.set_value();
    });
    explain_long_drain(ended.get_future());
    engine.join();
    if (options_.on_drained && !control_.halted())
      options_.on_drained(assembly_->plan, assembly_->rings, *device_);
  }

  /// A failure is logged when the stream ends, which a sink that is stuck can put off for ever.
  void explain_long_drain(const std::future<void>& ended) const {
    for (int seconds_failed = 0; ended.wait_for(std::chrono::seconds(1)) == std::future_status::timeout;) {
      const Outcome outcome = control_.outcome();
      if (outcome.status == Status::failed && ++seconds_failed == 2) {
        log::warning("still finishing the frames that came before this failure: {}", outcome.failure.message);
      }
    }
  }

  /// Sinks first: the source tells its peer the totals, which must be on disk by then.
  void finish() {
    if (assembly_) {
      for (const auto& sink : assembly_->sinks) {
        if (!flowed_) sink->end();
        guarded([&] { sink->finish(); });
      }
    }
    if (source_) guarded([this] { source_->finish(); });
    describe();
  }

  void describe() {
    if (dispatcher_) dispatcher_->describe(report_);
    if (source_) source_->describe(report_.steps.front());
    if (!assembly_) return;
    const Plan& plan = assembly_->plan;
    for (std::size_t tap = 0; tap < assembly_->sinks.size(); ++tap) {
      assembly_->sinks[tap]->describe(report_.steps[plan.taps[tap].step]);
    }
    for (std::size_t index = 0; index < plan.steps.size(); ++index) {
      const Plan::Value& input = plan.values[plan.steps[index].input];
      report_.steps[index].bytes = report_.steps[index].frames * input.format.bytes();
      report_.steps[index].memory = input.memory == Memory::gpu ? "gpu" : "host";
    }
  }

  const PipelineConfig& config_;
  RunControl& control_;
  const RunOptions& options_;
  Pollers pollers_;
  std::unique_ptr<Device> own_device_;
  Device* device_ = nullptr;
  std::unique_ptr<Source> source_;
  std::unique_ptr<Assembly> assembly_;
  std::unique_ptr<Dispatcher> dispatcher_;
  bool flowed_ = false;
  Report report_;
};

}  // namespace

Report run_stream(const PipelineConfig& config, RunControl& control, const RunOptions& options) {
  return StreamRun(config, control, options).run();
}

}  // namespace framewire
