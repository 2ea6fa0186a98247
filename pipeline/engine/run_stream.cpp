#include "pipeline/engine/run_stream.h"

#include <future>
#include <set>

#include "pipeline/core/log.h"
#include "pipeline/core/text.h"
#include "pipeline/device/gpu.h"
#include "pipeline/engine/dispatcher.h"
#include "pipeline/plan/conditions.h"
#include "pipeline/plan/planner.h"
#include "pipeline/plan/recipe.h"

namespace framewire {
namespace {

std::vector<StepReport> blank_reports(const PipelineConfig& config) {
  std::vector<StepReport> reports;
  reports.reserve(config.steps.size());
  for (const StepConfig& step : config.steps) reports.push_back({step.name, step.type->name()});
  return reports;
}

bool has_output(const PipelineConfig& config) {
  return std::ranges::any_of(config.steps,
                             [](const StepConfig& step) { return step.type->has_output(step); });
}

std::string labels_text(const TextMap& labels) {
  std::vector<std::string> entries;
  for (const auto& [key, value] : labels) entries.push_back(printable(key) + ": " + printable(value));
  return "{" + join(entries, ", ") + "}";
}

bool ended_well(const Outcome& outcome, const StreamInfo& stream, const Ledger& frames) {
  if (outcome.status == Status::failed || !outcome.failure.message.empty()) return false;
  // An endless source has no end but to be stopped.
  if (!stream.expected_frames) return true;
  return outcome.status == Status::ok &&
         (frames.offered() >= *stream.expected_frames || stream.attributes.contains(kDealtAttribute));
}

/// Everything that lives for one stream. Members are in the order that they depend on each other.
class StreamRun {
 public:
  StreamRun(const PipelineConfig& config, RunControl& control, const RunOptions& options)
      : whole_config_(config),
        config_(config),
        control_(control),
        options_(options),
        process_(options.process != nullptr ? *options.process : own_process_),
        pollers_(config.settings.cores, config.settings.busy_poll) {}

  Report run() {
    const TimePoint start = Clock::now();
    guarded([this] {
      if (set_up()) flow();
    });
    finish();
    report_.outcome = control_.outcome();
    report_.fallbacks = control_.fallbacks();
    report_.elapsed_s = to_seconds(Clock::now() - start);
    if (StatusBoard* board = process_.board()) board->end_stream(report_);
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
    device_ = options_.device != nullptr ? options_.device : &process_.device_for(whole_config_, control_);
    report_.device = device_->name();
    StepContext context{*device_, control_, pollers_, process_.scope()};
    source_ = whole_config_.source_type().make(whole_config_.source(), context);
    if (StatusBoard* board = process_.board()) board->set_ready(report_.device, control_.fallbacks());
    if (options_.on_ready) options_.on_ready();
    std::optional<StreamInfo> stream = source_->await_stream();
    if (!stream) return false;
    choose_steps(*stream);
    process_.begin(*stream);
    stream->config_text = whole_config_.text;
    report_.stream = stream;
    if (process_.scope().serving)
      log::info("stream {}, '{}', begins: {}", stream->number, stream->name, to_string(stream->format));
    pollers_.suit_frames(stream->format.bytes());

    check_outputs_remain(*stream);
    const MapFiles maps(config_);
    assembly_ = std::make_unique<Assembly>(plan_for(*stream), *device_);
    maps.check_unchanged();
    context.lanes = assembly_->plan.lanes;
    if (StatusBoard* board = process_.board()) board->set_outline(outline_of(whole_config_, *assembly_));
    dispatcher_ = std::make_unique<Dispatcher>(*assembly_, *source_, context, options_, process_);
    if (!assembly_->open_sinks(*stream, context)) return false;
    source_->start(assembly_->rings.front(), *dispatcher_);
    return true;
  }

  void choose_steps(const StreamInfo& stream) {
    config_ = keep_steps(whole_config_,
                         [&](const StepConfig& step) { return satisfies(stream.metadata, step.when); });
  }

  void check_outputs_remain(const StreamInfo& stream) const {
    if (has_output(config_) || !has_output(whole_config_)) return;
    std::set<std::string> wanted;
    for (const StepConfig& step : whole_config_.steps) {
      if (step.type->has_output(step)) wanted.insert(labels_text(step.when));
    }
    throw InputError(
        fmt::format("the stream's metadata match no output's 'when', so nothing of it would be kept; give "
                    "its source {}, not {}",
                    join({wanted.begin(), wanted.end()}, " or "), labels_text(stream.metadata)));
  }

  Plan plan_for(const StreamInfo& stream) const {
    Gpu* gpu = device_->gpu();
    Plan plan = make_plan(config_, stream.format, gpu != nullptr,
                          gpu != nullptr ? &gpu->properties() : nullptr, stream.attributes);
    Problems problems;
    check_files(*plan.config, &stream, problems);
    problems.throw_if_any();
    check_fit(plan, available_host_bytes(), gpu != nullptr ? gpu->available_bytes() : 0);
    return plan;
  }

  void flow() {
    std::promise<void> ended;
    std::jthread engine = pollers_.start("engine", [&] {
      guarded([this] {
        dispatcher_->run(report_.stream.value());
        flowed_ = true;
      });
      dispatcher_->stop_launchers();
      if (StatusBoard* board = process_.board()) board->on_engine_stopped();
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
      conclude_sinks();
    }
    if (source_) guarded([this] { source_->finish(); });
    const Source::Ending ending = source_ ? source_->ending() : Source::Ending::unknown;
    report_.tail_is_known = ending != Source::Ending::unknown;
    if (assembly_ && flowed_ && ending == Source::Ending::confirmed &&
        control_.outcome().status != Status::failed) {
      for (const auto& sink : assembly_->sinks) sink->on_end_confirmed();
    }
    describe();
    list_skipped_steps();
    warn_of_drops_and_doubles();
  }

  void conclude_sinks() {
    const Ledger frames = dispatcher_ ? dispatcher_->ledger() : Ledger();
    for (const auto& sink : assembly_->sinks) {
      const Outcome outcome = control_.outcome();
      const bool finished = flowed_ && ended_well(outcome, report_.stream.value(), frames);
      guarded([&] {
        sink->conclude({outcome.status, finished, frames.completed(), frames.dropped_by_reason()});
      });
    }
  }

  void warn_of_drops_and_doubles() const {
    std::vector<std::string> reasons;
    for (const auto& [reason, frames] : report_.frames.dropped_by_reason())
      reasons.push_back(fmt::format("{} as {}", frames, reason));
    if (!reasons.empty())
      log::warning("dropped {} of {} frames: {}", report_.frames.dropped(), report_.frames.offered(),
                   join(reasons, ", "));
    for (const StepReport& step : report_.steps) {
      if (step.link && step.link->possibly_duplicated > 0)
        log::warning("{}: up to {} frames are with two receivers; their IDs show which", step.name,
                     step.link->possibly_duplicated);
    }
  }

  void list_skipped_steps() {
    std::vector<StepReport> all = blank_reports(whole_config_);
    for (StepReport& step : all) {
      const auto ran = std::ranges::find(report_.steps, step.name, &StepReport::name);
      step.skipped = ran == report_.steps.end();
      if (!step.skipped) step = *ran;
    }
    report_.steps = std::move(all);
  }

  void describe() {
    report_.steps = blank_reports(config_);
    if (dispatcher_) dispatcher_->describe(report_);
    if (source_) source_->describe(report_.steps.front());
    if (!assembly_) return;
    const Plan& plan = assembly_->plan;
    for (std::size_t tap = 0; tap < assembly_->sinks.size(); ++tap) {
      assembly_->sinks[tap]->describe(report_.steps[plan.taps[tap].step]);
    }
    for (const Segment& segment : assembly_->segments) {
      for (const Segment::Stage& stage : segment.stages()) {
        if (stage.transform)
          guarded([&] { stage.transform->describe(report_.steps[stage.operation->steps.front()]); });
      }
    }
    for (std::size_t index = 0; index < plan.steps.size(); ++index) {
      const Plan::Value& input = plan.values[plan.steps[index].input];
      report_.steps[index].bytes = report_.steps[index].frames * input.format.bytes();
      report_.steps[index].memory = side_of(input.memory);
    }
  }

  const PipelineConfig& whole_config_;
  /// The steps that this stream runs through.
  PipelineConfig config_;
  RunControl& control_;
  const RunOptions& options_;
  Process own_process_;
  Process& process_;
  Pollers pollers_;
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
