#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "apps/commands/commands.h"
#include "apps/support/child_process.h"
#include "apps/support/imaging_job.h"
#include "apps/support/outcome.h"
#include "apps/support/signals.h"
#include "config/load_config.h"
#include "pipeline/core/log.h"
#include "pipeline/core/random.h"
#include "pipeline/engine/run_stream.h"
#include "pipeline/plan/device_choice.h"
#include "pipeline/plan/planner.h"
#include "stages/builtin_steps.h"

namespace framewire {
namespace {

// A second or two either way.
constexpr std::uint64_t kFramesOnGpu = 3000;
constexpr std::uint64_t kFramesOnCpu = 100;

void print_result(const Report& report, double worst_error) {
  const StepReport::Link link = report.steps.front().link.value_or(StepReport::Link{});
  fmt::print(
      "\nStreamed 4096 x 4096 u16 frames between two processes, through correct, bin 2 and stats.\n\n"
      "  rate       {}\n"
      "  transport  {}\n"
      "  data path  {} (into {} memory)\n"
      "  device     {}\n"
      "  results    correct: all {} frames match a float64 reference (largest relative error {:.1e})\n",
      rate_line(report), link.transport, link.data_path, report.steps.front().memory, report.device,
      report.frames.completed(), worst_error);
}

}  // namespace

int demo_command(const DemoArguments& arguments) {
  if (!arguments.report.empty()) check_writable(arguments.report);
  const std::string address =
      arguments.address.empty() ? fmt::format("shm://demo-{:x}", random_identity()) : arguments.address;
  const TestPattern pattern{.format = {{4096, 4096}, DType::u16}, .kind = TestPattern::Kind::scene};
  const ImagingJob job(pattern);
  const Registry registry = builtin_steps();
  const PipelineConfig receiver =
      parse_config("pipeline:\n  - type: receive\n" + ImagingJob::steps(), job.folder() / "receiver.yaml",
                   registry, {"receive.listen=" + address, "device=" + arguments.device});
  const std::uint64_t frames =
      arguments.frames.value_or(decide_device(receiver).use_gpu ? kFramesOnGpu : kFramesOnCpu);

  const std::string sender_path = job.folder() / "sender.yaml";
  write_text_file(sender_path, "pipeline:\n" + generate_step(pattern, fmt::format(", frames: {}", frames)) +
                                   "  - type: send\n");
  ChildProcess sender({"run", sender_path, "--set", "send.connect=" + address, "--log-level", "warning"});

  RunControl control;
  const SignalScope signals(control);
  const Report report = run_stream(receiver, control);
  if (!arguments.report.empty()) write_text_file(arguments.report, to_text(to_json(report)));
  if (report.outcome.status == Status::failed || report.frames.completed() == 0) return log_outcome(report);
  if (sender.wait() != kExitDone) throw RunError("the sender failed");
  print_result(report, job.verify(report.outcome.status == Status::ok ? frames : report.frames.completed()));
  return kExitDone;
}

}  // namespace framewire
