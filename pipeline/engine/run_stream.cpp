#include "pipeline/engine/run_stream.h"

#include <future>
#include <set>

#include "pipeline/base/core/log.h"
#include "pipeline/base/core/text.h"
#include "pipeline/base/device/gpu.h"
#include "pipeline/engine/engine.h"
#include "pipeline/engine/plan/conditions.h"
#include "pipeline/engine/plan/planner.h"
#include "pipeline/engine/plan/recipe.h"
#include "pipeline/engine/plan/roles.h"

namespace framewire {
namespace {

std::vector<StepReport> blank_reports(const PipelineConfig& config) {
  std::vector<StepReport> reports;
  reports.reserve(config.steps.size());
  for (const StepConfig& step : config.steps) reports.push_back({step.name, step.type->name()});
  return reports;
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
    if (options_.live_keys != nullptr) options_.live_keys->close();
    finish();
    report_.outcome = control_.outcome();
    report_.fallbacks = control_.fallbacks();
    report_.elapsed_s = to_seconds(Clock::now() - start);
    if (!outline_.empty()) report_.limit = find_limit(outline_, report_);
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
    std::optional<StreamInfo> stream = source_->running().await_stream();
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
    pipeline_ = std::make_unique<Pipeline>(plan_for(*stream), *device_);
    maps.check_unchanged();
    context.lanes = pipeline_->plan.lanes;
    outline_ = outline_of(whole_config_, *pipeline_);
    if (StatusBoard* board = process_.board()) board->set_outline(outline_);
    engine_ = std::make_unique<Engine>(*pipeline_, source_->running(), *stream, context, options_, process_);
    if (!pipeline_->open_sinks(*stream, context)) return false;
    if (options_.on_start) options_.on_start();
    source_->running().start(pipeline_->rings.front(), *engine_);
    return true;
  }

  void choose_steps(const StreamInfo& stream) {
    config_ = keep_steps(whole_config_,
                         [&](const StepConfig& step) { return satisfies(stream.metadata, step.when); });
  }

  void check_outputs_remain(const StreamInfo& stream) const {
    if (std::ranges::any_of(config_.steps, has_output) ||
        std::ranges::none_of(whole_config_.steps, has_output))
      return;
    std::set<std::string> wanted;
    for (const StepConfig& step : whole_config_.steps) {
      if (has_output(step)) wanted.insert(labels_text(step.when));
    }
    throw InputError(
        fmt::format("the stream's metadata match no output's 'when', so nothing of it would be kept; give "
                    "its source {}, not {}",
                    join({wanted.begin(), wanted.end()}, " or "), labels_text(stream.metadata)));
  }

  Plan plan_for(const StreamInfo& stream) const {
    Gpu* gpu = device_->gpu();
    const FreeMemory free{available_host_bytes(), gpu != nullptr ? gpu->available_bytes() : 0};
    Plan plan = make_plan(config_, {stream.format, stream.attributes, stream.fields}, gpu != nullptr,
                          gpu != nullptr ? &gpu->properties() : nullptr, free);
    Problems problems;
    check_files(*plan.config, &stream, problems);
    problems.throw_if_any();
    check_fit(plan, free.host_bytes, free.gpu_bytes);
    return plan;
  }

  void flow() {
    std::promise<void> ended;
    std::jthread thread = pollers_.start("engine", [&] {
      guarded([this] {
        engine_->run();
        flowed_ = true;
      });
      engine_->stop_launchers();
      if (StatusBoard* board = process_.board()) board->on_engine_stopped();
      ended.set_value();
    });
    explain_long_drain(ended.get_future());
    thread.join();
    if (options_.on_drained && !control_.halted())
      options_.on_drained(pipeline_->plan, pipeline_->rings, *device_);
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
    if (pipeline_) {
      for (const auto& sink : pipeline_->sinks) {
        if (!flowed_) sink->running().end();
        guarded([&] { sink->running().finish(); });
      }
      // The recordings and the peer are about to be told how it ended, and the report must agree with them.
      if (flowed_) control_.note_end();
      conclude_sinks();
    }
    if (source_) guarded([this] { source_->running().finish(); });
    const FrameSource::Ending ending = source_ ? source_->running().ending() : FrameSource::Ending::unknown;
    report_.tail_is_known = ending != FrameSource::Ending::unknown;
    if (pipeline_ && flowed_ && ending == FrameSource::Ending::confirmed &&
        control_.outcome().status != Status::failed) {
      for (const auto& sink : pipeline_->sinks) sink->running().on_end_confirmed();
    }
    describe();
    list_skipped_steps();
    warn_of_drops_and_doubles();
  }

  void conclude_sinks() {
    const Ledger frames = engine_ ? engine_->ledger() : Ledger();
    for (const auto& sink : pipeline_->sinks) {
      const Outcome outcome = control_.outcome();
      const bool finished = flowed_ && ended_well(outcome, report_.stream.value(), frames);
      guarded([&] {
        sink->running().conclude({outcome.status, finished, frames.completed(), frames.dropped_by_reason()});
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
    if (engine_) engine_->describe(report_);
    if (source_) source_->running().describe(report_.steps.front());
    if (!pipeline_) return;
    const Plan& plan = pipeline_->plan;
    for (std::size_t tap = 0; tap < pipeline_->sinks.size(); ++tap) {
      pipeline_->sink(tap).describe(report_.steps[plan.taps[tap].step]);
    }
    for (const Segment& segment : pipeline_->segments) {
      for (const Segment::Stage& stage : segment.stages()) {
        if (!stage.operation->is_implied())
          guarded([&] { stage.transform->describe(report_.steps[stage.operation->steps.front()]); });
      }
    }
    for (std::size_t index = 0; index < plan.steps.size(); ++index) {
      const Plan::Value& input = plan.values[plan.steps[index].input];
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
  std::unique_ptr<Pipeline> pipeline_;
  std::unique_ptr<Engine> engine_;
  Outline outline_;
  bool flowed_ = false;
  Report report_;
};

}  // namespace

Report run_stream(const PipelineConfig& config, RunControl& control, const RunOptions& options) {
  return StreamRun(config, control, options).run();
}

}  // namespace framewire
