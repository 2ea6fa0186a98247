#include "apps/process/exit_status.h"

#include "pipeline/base/core/log.h"

namespace framewire {

int log_failure(const Failure& failure) {
  if (failure.lines.empty()) log::error("{}", failure.message);
  for (const std::string& line : failure.lines) log::error("{}", line);
  return failure.bad_input ? kExitBadInput : kExitFailed;
}

std::string rate_line(const Report& report) {
  std::string line =
      fmt::format("{} frames in {:.2f} s: {:.1f} frames/s, {:.2f} Gbit/s", report.frames.processed(),
                  report.active_s, report.frames_per_s(), report.payload_gbit_s());
  if (report.stream && report.stream->format.is_compressed() && report.active_s > 0)
    line += fmt::format(" ({:.2f} compressed)",
                        static_cast<double>(report.steps.front().bytes) * 8 / 1e9 / report.active_s);
  return line;
}

std::string latency_line(const LatencySummary& latency) {
  const auto time = [](double us) {
    return us < 1000 ? fmt::format("{:.0f} us", us) : fmt::format("{:.1f} ms", us / 1000);
  };
  return fmt::format("{} at the median, {} at the 99th percentile", time(latency.p50_us),
                     time(latency.p99_us));
}

namespace {

/// Frames that are completed, and yet in no output.
std::string held_back(const Report& report) {
  std::string text;
  for (const StepReport& step : report.steps) {
    for (const auto& [figure, count] : step.summary) {
      if (figure == "vetoed" && count > 0) text += fmt::format("{:.0f} vetoed by '{}', ", count, step.name);
    }
  }
  if (report.frames.withheld() > 0)
    text += fmt::format("{} more vetoed or summed before they came, ", report.frames.withheld());
  return text;
}

}  // namespace

int log_outcome(const Report& report) {
  const Ledger& frames = report.frames;
  if (frames.offered() > 0 || report.outcome.status != Status::failed) {
    log::info("{}: {}; {}{} dropped, {} in flight{}", name_of(report.outcome.status), rate_line(report),
              held_back(report), frames.dropped(), frames.in_flight(),
              report.stream && !report.tail_is_known ? "; how many more the sender had is unknown" : "");
  }
  if (report.outcome.status != Status::failed) return kExitDone;
  const int status = log_failure(report.outcome.failure);
  for (const std::string& later : report.outcome.later_failures) log::error("after that: {}", later);
  return status;
}

}  // namespace framewire
