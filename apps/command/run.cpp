// `run` is one turn of `serve`.
#include "apps/command/commands.h"
#include "apps/command/report_file.h"
#include "apps/process/exit_status.h"
#include "apps/process/signals.h"
#include "apps/service/systemd.h"
#include "apps/service/watchers.h"
#include "config/loader/load_config.h"
#include "pipeline/base/core/log.h"
#include "pipeline/engine/run_stream.h"
#include "stages/builtin_steps.h"

namespace framewire {
namespace {

/// Before a source that has failed or had nothing begins again.
constexpr std::chrono::seconds kPauseAfterFailure(1);

/// Whether a source that plays once is done. After a failure it has another try, so that a receiver that was
/// away can take up the stream; but not if its input is damaged, since that would repeat the frames before
/// it.
bool has_played(const Report& report) {
  if (report.outcome.status == Status::failed)
    return report.outcome.failure.bad_input && report.frames.processed() > 0;
  return report.stream && report.stream->expected_frames;
}

class RunningNode {
 public:
  RunningNode(const RunArguments& arguments, bool serving)
      : config_(load_config(arguments.config.path, registry_, arguments.config.overrides)),
        report_file_(arguments.report, config_),
        watchers_(config_, arguments.http.address, arguments.http.token_file),
        process_(serving, &watchers_.board(), watchers_.previews()) {
    if (arguments.seconds) options_.duration = from_seconds(*arguments.seconds);
    options_.process = &process_;
  }

  int run() {
    const Report report = next_stream();
    const int status = log_summary(report);
    report_file_.write(report);
    return status;
  }

  int serve() {
    bool ready = false;
    options_.on_ready = [&] {
      if (!std::exchange(ready, true)) notify_systemd("READY=1\n");
    };
    const std::jthread reporter = start_reporting_to_systemd(watchers_.board());
    const SourceType::Supply supply = config_.source_type().supply(config_.source());
    while (true) {
      const Report report = next_stream();
      const bool failed = report.outcome.status == Status::failed;
      const int status = report.stream || failed ? log_summary(report) : kExitDone;
      if (report.stream) write_report(report);
      if (!ready || supply == SourceType::Supply::only_one) return status;
      if (failed) process_.check_device();
      if (supply == SourceType::Supply::plays_once && has_played(report)) return idle();
      const bool paced_by_peers = supply == SourceType::Supply::from_a_peer && report.stream;
      if (!paced_by_peers && (failed || report.frames.offered() == 0))
        rest_until(Clock::now() + kPauseAfterFailure);
      if (interrupted()) return kExitDone;
    }
  }

 private:
  Report next_stream() {
    RunControl control;
    const SignalScope signals(control);
    return run_stream(config_, control, options_);
  }

  static int log_summary(const Report& report) {
    const int status = log_outcome(report);
    if (report.limit) log::info("{}; latency {}", to_string(*report.limit), latency_line(report.latency));
    return status;
  }

  void write_report(const Report& report) const try {
    report_file_.write(report);
  } catch (const std::exception& error) {
    log::error("this stream has no report: {}", error.what());
  }

  int idle() {
    if (!interrupted())
      log::info("'{}' plays only once, so the service idles until it is stopped", config_.source().name);
    while (!interrupted()) rest_until(TimePoint::max());
    return kExitDone;
  }

  /// Or until a signal.
  void rest_until(TimePoint time) {
    const SignalScope signals(resting_);
    SleepPlan plan;
    plan.no_later_than(time);
    waker_->sleep(std::move(plan));
  }

  const Registry registry_ = builtin_steps();
  const PipelineConfig config_;
  const ReportFile report_file_;
  Watchers watchers_;
  Process process_;
  RunOptions options_;
  /// Made at the start, so that resting needs no descriptor when a stream has just failed for want of one.
  RunControl resting_;
  const std::shared_ptr<Waker> waker_ = resting_.make_waker();
};

}  // namespace

int run_command(const RunArguments& arguments) { return RunningNode(arguments, false).run(); }
int serve_command(const RunArguments& arguments) { return RunningNode(arguments, true).serve(); }

}  // namespace framewire
