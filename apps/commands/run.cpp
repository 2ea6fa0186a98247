// `run` is one turn of `serve`.
#include "apps/commands/commands.h"
#include "apps/service/systemd.h"
#include "apps/service/watchers.h"
#include "apps/support/outcome.h"
#include "apps/support/report_file.h"
#include "apps/support/signals.h"
#include "config/load_config.h"
#include "pipeline/core/log.h"
#include "pipeline/engine/run_stream.h"
#include "stages/builtin_steps.h"

namespace framewire {
namespace {

/// Before a source that has failed or had nothing begins again.
constexpr std::chrono::seconds kPauseAfterFailure(1);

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
      const bool paced_by_peers = supply == SourceType::Supply::from_a_peer && report.stream;
      if (!paced_by_peers && (failed || report.frames.offered() == 0)) pause();
      if (interrupted()) return kExitDone;
    }
  }

 private:
  Report next_stream() {
    RunControl control;
    const SignalScope signals(control);
    return run_stream(config_, control, options_);
  }

  int log_summary(const Report& report) {
    const int status = log_outcome(report);
    if (const auto limit = watchers_.limit_of(report))
      log::info("{}; latency {}", to_string(*limit), latency_line(report.latency));
    return status;
  }

  void write_report(const Report& report) const try {
    report_file_.write(report);
  } catch (const std::exception& error) {
    log::error("this stream has no report: {}", error.what());
  }

  static void pause() {
    RunControl control;
    const auto waker = control.make_waker();
    const SignalScope signals(control);
    SleepPlan plan;
    plan.no_later_than(Clock::now() + kPauseAfterFailure);
    waker->sleep(std::move(plan));
  }

  const Registry registry_ = builtin_steps();
  const PipelineConfig config_;
  const ReportFile report_file_;
  Watchers watchers_;
  Process process_;
  RunOptions options_;
};

}  // namespace

int run_command(const RunArguments& arguments) { return RunningNode(arguments, false).run(); }
int serve_command(const RunArguments& arguments) { return RunningNode(arguments, true).serve(); }

}  // namespace framewire
