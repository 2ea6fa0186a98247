#include "apps/link_trials/run_end.h"

#include <condition_variable>

#include "apps/link_trials/devices.h"
#include "apps/link_trials/ring_check.h"
#include "apps/link_trials/sampler.h"
#include "apps/process/exit_status.h"
#include "apps/process/signals.h"
#include "apps/sample_jobs/imaging_job.h"
#include "config/loader/load_config.h"
#include "pipeline/base/core/log.h"
#include "stages/builtin_steps.h"
#include "stages/sources/diffraction_scene.h"

namespace framewire::trials {
namespace {

/// Halts a stream at its deadline. A transfer that is stuck inside a driver may not heed that, and then
/// only ending the process keeps the promise.
std::jthread start_watchdog(RunControl& control, Duration limit) {
  return std::jthread([&control, limit](const std::stop_token& finished) {
    const auto finishes_within = [&](Duration time) {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      return std::condition_variable_any().wait_for(lock, finished, time,
                                                    [&] { return finished.stop_requested(); });
    };
    if (finishes_within(limit)) return;
    control.halt_with({fmt::format("the transfer hung: it did not end within {:.0f} s", to_seconds(limit))});
    if (finishes_within(kTrialGrace / 4)) return;
    log::error("a transfer hung inside a driver and cannot be cancelled; dmesg may say why");
    ::_exit(kExitFailed);
  });
}

std::string config_text(const End& end, const TestPattern& pattern) {
  std::string text = fmt::format("dispatch: {}\npipeline:\n", name_of(end.dispatch));
  const std::string ring = fmt::format(", memory: {}, slots: {}", end.on_gpu ? "gpu" : "host",
                                       end.slots > 0 ? std::to_string(end.slots) : "auto");
  // A link that fails is a finding, and must not be mended out of sight.
  const std::string link = fmt::format(
      ", connections: {}, gpudirect: {}, connect_timeout: 20, timeout: 10, reconnect: false",
      end.connections > 0 ? std::to_string(end.connections) : "auto", end.staged ? "off" : "auto");
  if (end.side == Side::sender) {
    const std::uint64_t frames = end.frames > 0 ? end.frames : end.most_frames;
    text += generate_step(pattern, ring + (frames > 0 ? fmt::format(", frames: {}", frames) : "") +
                                       (end.codec != Codec::none ? ", compression: bslz4" : "") +
                                       (end.rate > 0 ? fmt::format(", rate: {}", end.rate) : ""));
  } else {
    // The ring is read as frames of this format afterwards.
    const std::string format = fmt::format(", shape: {}, dtype: {}", to_string(pattern.format.shape),
                                           name_of(end.takes_echo ? DType::f32 : pattern.format.dtype));
    text += fmt::format("  - {{type: receive{}{}{}}}\n", end.takes_unknown ? "" : format, ring, link);
  }
  if (end.steps == Steps::convert) text += "  - {type: correct}\n";
  if (end.steps == Steps::stats) text += "  - {type: stats}\n";
  if (end.steps == Steps::imaging) text += ImagingJob::steps();
  if (end.side != Side::receiver) text += fmt::format("  - {{type: send{}}}\n", link);
  return text;
}

std::vector<std::string> link_overrides(const End& end, const Channels& channels) {
  std::vector<std::string> overrides =
      channels.overrides(end.side == Side::sender ? "send" : "receive", end.channel);
  if (end.side == Side::echo) std::ranges::move(channels.overrides("send", 1), std::back_inserter(overrides));
  return overrides;
}

void run_checked(const End& end, const Channels& channels, const PipelineConfig* given, EndResult& result) {
  const TestPattern pattern = pattern_of(end);
  std::optional<ImagingJob> job;
  if (end.steps == Steps::imaging) job.emplace(pattern);
  const Registry registry = builtin_steps();
  const PipelineConfig config =
      given != nullptr ? *given
                       : parse_config(config_text(end, pattern), job ? job->folder() / "trial" : "trial",
                                      registry, link_overrides(end, channels));
  const std::unique_ptr<Device> cpu = open_cpu();
  Sampler sampler(end.seconds);
  RingCheck check(pattern, end.takes_echo);
  RunOptions options;
  if (given == nullptr) options.device = end.on_gpu || end.opens_gpu ? &shared_gpu() : cpu.get();
  if (end.side == Side::sender && end.frames == 0) options.duration = from_seconds(end.seconds);
  options.on_frame_done = [&](const FinishedFrame& done) {
    sampler.add(
        done.done, 1,
        end.takes_echo ? std::chrono::nanoseconds(utc_now_ns() - done.time_ns) : done.done - done.arrived);
    check.note(done);
  };
  // Run after the stream, by which time the sender needs nothing more from us but the totals.
  options.on_drained = [&](const Plan& /*plan*/, const std::vector<Ring>& rings, Device& device) {
    if (end.side == Side::sender || end.takes_unknown) return;
    result.verified_frames = check.compare(rings.front(), device);
    if (end.steps == Steps::convert) check.compare_last_output(rings.at(1), device);
  };

  const Report report = run_watched(config, options, end.seconds);
  result.samples = sampler.samples();
  // Too short a stream for windows, as from a small file or over a slow link.
  if (result.samples.frames_per_s.empty()) result.samples = {{report.frames_per_s()}, report.latency, 0};
  take_report(report, result);

  if (job) job->verify(result.frames);
  if (end.steps == Steps::stats &&
      std::abs(report.steps.back().summary.at("sum") / check.expected_sum() - 1) > 1e-10) {
    throw RunError("the statistics differ from the reference");
  }
  if (job || end.steps == Steps::stats) result.verified_frames = result.frames;
}

}  // namespace

std::vector<std::string> Channels::overrides(const std::string& step, unsigned channel) const {
  std::vector<std::string> all = access.overrides(step);
  all.push_back(step + (listen ? ".connect=" : ".listen="));
  all.push_back(step + (listen ? ".listen=" : ".connect=") + addresses.at(channel));
  return all;
}

void take_report(const Report& report, EndResult& result) {
  result.frames = report.frames.completed();
  result.dispatch = report.dispatch;
  result.fallbacks = report.fallbacks;
  const double active_s = std::max(report.active_s, 1e-9);
  for (const StepReport& step : report.steps) {
    result.loads.push_back(
        {step.name, step.link.has_value(), step.busy_s / active_s,
         step.link && &step == report.steps.data() ? step.link->credit_wait_s / active_s : 0});
    if (!step.link || !result.transport.empty()) continue;
    result.transport = step.link->transport;
    result.data_path = step.link->data_path;
  }
  if (report.outcome.status == Status::failed) report.outcome.failure.raise();
  // They came again, but a link that damages frames is what a trial is there to find.
  const auto& link = report.steps.front().link;
  if (link && link->checksum_failures > 0) {
    throw RunError(fmt::format("the link damaged {} of {} frames; check its cables, switches and PCIe slots",
                               link->checksum_failures, result.frames));
  }
}

TestPattern pattern_of(const End& end) {
  TestPattern pattern{.format = {end.shape, end.dtype}, .stamped = end.stamped};
  if (end.counts) pattern.kind = TestPattern::Kind::poisson;
  pattern.format.validate();
  const bool plain_frames =
      end.dtype == DType::u16 && end.shape.size() == 2 && end.shape[0] >= 2 && end.shape[1] >= 8;
  if ((end.steps != Steps::none || end.takes_echo || end.spots > 0) && !plain_frames)
    throw InputError("a trial with steps needs u16 images");
  if (end.spots == 0) return pattern;
  pattern.kind = TestPattern::Kind::diffraction;
  pattern.distinct = kHitEvery;
  pattern.stamped = false;
  pattern.diffraction = std::make_shared<DiffractionScene>(
      DiffractionScene::Settings{.geometry = DiffractionScene::usual_geometry(end.shape[0], end.shape[1]),
                                 .spots = end.spots,
                                 .hit_every = kHitEvery});
  return pattern;
}

Report run_watched(const PipelineConfig& config, const RunOptions& options, double seconds) {
  RunControl control;
  const SignalScope signals(control);
  const std::jthread watchdog = start_watchdog(control, from_seconds(seconds) + kTrialGrace);
  return run_stream(config, control, options);
}

EndResult run_end(const End& end, const Channels& channels, const PipelineConfig* config) {
  EndResult result;
  try {
    run_checked(end, channels, config, result);
  } catch (const std::exception& error) {
    result.error = error.what();
  }
  return result;
}

std::vector<EndResult> run_ends(const std::vector<End>& ends, const Channels& channels,
                                const PipelineConfig* config) {
  std::vector<EndResult> results(ends.size());
  std::vector<std::jthread> threads;
  threads.reserve(ends.size());
  for (std::size_t i = 0; i < ends.size(); ++i) {
    threads.push_back(start_thread("trial", [&, i] { results[i] = run_end(ends[i], channels, config); }));
  }
  threads.clear();
  return results;
}

}  // namespace framewire::trials
