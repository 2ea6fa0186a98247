#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "apps/command/commands.h"
#include "apps/process/child_process.h"
#include "apps/process/exit_status.h"
#include "apps/process/signals.h"
#include "apps/sample_jobs/imaging_job.h"
#include "apps/sample_jobs/radar_job.h"
#include "apps/service/watchers.h"
#include "config/loader/load_config.h"
#include "pipeline/base/core/log.h"
#include "pipeline/base/core/random.h"
#include "pipeline/engine/plan/device_choice.h"
#include "pipeline/engine/plan/planner.h"
#include "pipeline/engine/run_stream.h"
#include "pipeline/transport/protocol/token.h"
#include "stages/builtin_steps.h"

namespace framewire {
namespace {

/// What the two ends run, and how the results are judged.
struct Demo {
  std::filesystem::path folder;
  std::string title;
  /// The sender's source, with `more` keys.
  std::function<std::string(const std::string& more)> source;
  std::string steps;
  /// A second or two's worth.
  std::uint64_t frames = 0;
  /// Throws unless so many frames were right, and says how right.
  std::function<std::string(std::uint64_t frames)> verify;
};

constexpr std::uint64_t kFramesOnGpu = 3000;
/// Slow enough to be left running, since every frame's results are kept for the check.
constexpr double kRateForWatching = 20;

Demo imaging_demo(bool on_gpu) {
  const TestPattern pattern{.format = {{4096, 4096}, DType::u16}, .kind = TestPattern::Kind::scene};
  const auto job = std::make_shared<ImagingJob>(pattern);
  return {job->folder() / "",
          "4096 x 4096 u16 frames between two processes, through correct, bin 2 and stats",
          [pattern](const std::string& more) { return generate_step(pattern, more); },
          ImagingJob::steps(),
          on_gpu ? kFramesOnGpu : 100,
          [job](std::uint64_t frames) {
            return fmt::format("all {} frames match a float64 reference (largest relative error {:.1e})\n",
                               frames, job->verify(frames));
          }};
}

Demo radar_demo(bool on_gpu) {
  const std::uint64_t pulses = on_gpu ? 2048 : 256;
  const auto job = std::make_shared<RadarJob>(pulses);
  return {job->folder() / "",
          fmt::format("{} x 4096 ci16 frames between two processes, through pulse_compress, doppler and cfar",
                      pulses),
          [job](const std::string& more) { return job->source(more); },
          RadarJob::steps(),
          on_gpu ? kFramesOnGpu : 30,
          [job](std::uint64_t frames) {
            return fmt::format("all {} frames show the three targets, and nothing else\n\n{}", frames,
                               job->verify(frames));
          }};
}

std::string new_token_file(const TemporaryFolder& folder) {
  const std::filesystem::path path = std::filesystem::absolute(folder / "token");
  std::string token;
  for (const std::uint8_t byte : protocol::random_nonce()) token += fmt::format("{:02x}", byte);
  write_text_file(path, token);
  std::filesystem::permissions(path, std::filesystem::perms::owner_read);
  return path;
}

void print_result(const Report& report, const std::string& title, const std::string& result) {
  const StepReport::Link link = report.steps.front().link.value_or(StepReport::Link{});
  fmt::print(
      "\nStreamed {}.\n\n"
      "  rate       {}\n"
      "  latency    {}\n"
      "  {}\n"
      "  transport  {}\n"
      "  data path  {} (into {} memory)\n"
      "  device     {}\n"
      "  results    correct: {}",
      title, rate_line(report), latency_line(report.latency),
      report.limit ? to_string(*report.limit) : "limited by nothing that is known", link.transport,
      link.data_path, report.steps.front().memory, report.device, result);
}

}  // namespace

int demo_command(const DemoArguments& arguments) {
  if (!arguments.report.empty()) check_writable(arguments.report);
  const std::string address =
      arguments.address.empty() ? fmt::format("shm://demo-{:x}", random_identity()) : arguments.address;
  // Both ends are ours, so they get a token of their own, and any address is closed to others.
  const TemporaryFolder secrets;
  const std::string token_file = new_token_file(secrets);
  const Registry registry = builtin_steps();
  const auto receiver_with = [&](const std::string& steps, const std::filesystem::path& folder) {
    return parse_config(
        "pipeline:\n  - type: receive\n" + steps, folder / "receiver.yaml", registry,
        {"receive.listen=" + address, "receive.token_file=" + token_file, "device=" + arguments.device});
  };
  const bool on_gpu = decide_device(receiver_with("", "")).use_gpu;
  const Demo demo = arguments.kind == "radar" ? radar_demo(on_gpu) : imaging_demo(on_gpu);
  const PipelineConfig receiver = receiver_with(demo.steps, demo.folder);
  Watchers watchers(receiver, arguments.http.address, arguments.http.token_file);
  const bool is_watched = !arguments.http.address.empty();
  const auto frames = is_watched ? arguments.frames : arguments.frames.value_or(demo.frames);
  const auto rate = is_watched ? arguments.rate.value_or(kRateForWatching) : arguments.rate;
  std::string source_keys = ", stream_name: " + arguments.kind;
  if (frames) source_keys += fmt::format(", frames: {}", *frames);
  if (rate) source_keys += fmt::format(", rate: {}", *rate);
  if (!frames)
    log::info("open http://{} in a browser; Ctrl-C ends the demo and checks its results",
              arguments.http.address);

  const std::string sender_path = demo.folder / "sender.yaml";
  write_text_file(sender_path, "pipeline:\n" + demo.source(source_keys) + "  - type: send\n");
  ChildProcess sender({"run", sender_path, "--set", "send.connect=" + address, "--set",
                       "send.token_file=" + token_file, "--log-level", "warning"});

  RunControl control;
  const SignalScope signals(control);
  Process process(false, &watchers.board(), watchers.previews());
  const Report report = run_stream(receiver, control, {.process = &process});
  watchers.stop_progress();
  if (!arguments.report.empty()) write_text_file(arguments.report, to_text(to_json(report)));
  if (report.outcome.status == Status::failed || report.frames.completed() == 0) return log_outcome(report);
  if (sender.wait() != kExitDone) throw RunError("the sender failed");
  const bool ran_to_its_end = frames && report.outcome.status == Status::ok;
  print_result(report, demo.title, demo.verify(ran_to_its_end ? *frames : report.frames.completed()));
  return kExitDone;
}

}  // namespace framewire
