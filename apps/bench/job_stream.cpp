#include "apps/bench/job_stream.h"

#include <fmt/core.h>

#include <ctime>

#include "apps/bench/rate_meter.h"
#include "apps/bench/read_back.h"
#include "apps/link_trials/devices.h"
#include "apps/process/signals.h"
#include "config/loader/load_config.h"
#include "pipeline/base/core/text.h"
#include "stages/builtin_steps.h"

namespace framewire::bench {
namespace {

using namespace trials;
namespace fs = std::filesystem;

constexpr const char* kRecording = "frames.h5";

/// A config names the user's folders by links beside it, since their own names may read as patterns.
void link_folders(const Scratch& files, const fs::path& home, std::string_view prefix) {
  for (std::size_t number = 0; const fs::path& folder : files.folders())
    fs::create_directory_symlink(folder, home / fmt::format("{}{}", prefix, number++));
}

std::string write_step(const Scratch& files, unsigned writers, Codec codec) {
  std::string keys = codec == Codec::none ? "" : ", compression: bslz4";
  if (writers > 1) {
    std::vector<std::string> folders(files.folders().size());
    for (std::size_t number = 0; std::string & folder : folders) folder = fmt::format("out{}", number++);
    keys += fmt::format(", writers: {}, folders: [{}]", writers, join(folders, ", "));
  }
  return fmt::format("  - {{type: write, path: out0/{}{}}}\n", kRecording, keys);
}

std::string source_step(const JobStream& stream) {
  const Job::From from = stream.subject.job.value().from;
  if (from == Job::From::memory)
    return generate_step(stream.pattern, fmt::format(", frames: {}", stream.most_frames));
  if (from == Job::From::link)
    return "  - {type: receive, connect_timeout: 60, timeout: 10, reconnect: false}\n";
  const std::uint64_t frames = std::min(stream.input->frames, stream.most_frames);
  // A second pass would find a disk's files in the cache.
  const std::uint64_t passes =
      stream.on_disk ? 1 : std::min<std::uint64_t>(stream.most_frames / frames, INT32_MAX);
  return fmt::format("  - {{type: read, path: in0/{}, frames: {}, loop: {}}}\n", stream.input->name, frames,
                     passes);
}

PipelineConfig config_of(const JobStream& stream, const fs::path& home, const Registry& registry,
                         const std::vector<std::string>& overrides = {}) {
  const Job& job = stream.subject.job.value();
  std::string text = "pipeline:\n" + source_step(stream);
  if (job.has_steps) text += ImagingJob::steps();
  if (stream.diffraction != nullptr) text += stream.diffraction->steps("receive");
  if (job.writers > 0) text += write_step(*stream.output, job.writers, job.recorded_codec);
  if (stream.input != nullptr) link_folders(stream.input->files, home, "in");
  if (stream.output != nullptr) link_folders(*stream.output, home, "out");
  return parse_config(text, home / "job", registry, overrides);
}

EndResult run_timed(const JobStream& stream, const PipelineConfig& config) {
  const Job& job = stream.subject.job.value();
  const End& end = stream.subject.near.front();
  const std::unique_ptr<Device> cpu = open_cpu();
  RateMeter meter(end.seconds);
  TimePoint first_read;
  std::clock_t cpu_at_first = 0;
  double cpu_cores = 0;
  RunOptions options;
  options.device = end.on_gpu ? &shared_gpu() : cpu.get();
  if (job.from != Job::From::link) options.duration = from_seconds(end.seconds);
  options.on_start = [&] { first_read = Clock::now(); };
  options.on_frame_done = [&](const FinishedFrame& done) {
    if (meter.count() == 0) cpu_at_first = std::clock();
    meter.add(done.arrived, done.done);
  };
  options.on_drained = [&](const Plan& /*plan*/, const std::vector<Ring>& /*rings*/, Device& /*device*/) {
    cpu_cores = static_cast<double>(std::clock() - cpu_at_first) / CLOCKS_PER_SEC /
                to_seconds(Clock::now() - meter.start());
  };
  const TimePoint called = Clock::now();
  const Report report = run_watched(config, options, end.seconds);
  EndResult result;
  take_report(report, result);
  const TimePoint start = job.from == Job::From::file ? first_read : meter.start();
  // The report's time ends with the files closed, and before memory is given back.
  const double rate =
      stream.on_disk ? meter.rate_over(start, called + from_seconds(report.elapsed_s)) : meter.steady_rate();
  result.samples = {{rate}, report.latency, cpu_cores};
  return result;
}

EndResult run_with_peer(const JobStream& stream, Peer& peer, const PipelineConfig& config) {
  const Case& subject = stream.subject;
  std::vector<End> far = subject.far;
  far.front().most_frames = stream.most_frames;
  EndResult ours;
  const std::vector<EndResult> theirs = peer.run_beside(subject.transport, far, far.front().seconds, [&] {
    try {
      ours = run_timed(stream, config);
    } catch (const std::exception& error) {
      ours.error = error.what();
    }
  });
  if (!ours.error.empty()) throw RunError(ours.error);
  if (!theirs.front().error.empty()) throw RunError("the peer: " + theirs.front().error);
  if (ours.frames != theirs.front().frames)
    throw RunError(fmt::format("{} frames were sent, and {} done", theirs.front().frames, ours.frames));
  return ours;
}

}  // namespace

EndResult JobStream::run(Peer& peer) const {
  const Registry registry = builtin_steps();
  if (input != nullptr && on_disk) input->files.drop_from_cache();
  const TemporaryFolder own;
  if (steps != nullptr) steps->clear();
  const fs::path& home = (steps != nullptr ? steps->folder() : own).path();
  EndResult result = subject.far.empty()
                         ? run_timed(*this, config_of(*this, home, registry))
                         : run_with_peer(*this, peer,
                                         config_of(*this, home, registry,
                                                   peer.channels(subject.transport).overrides("receive", 0)));
  if (interrupted()) return result;
  if (result.frames == 0) throw RunError("no frame was done in that time; raise --seconds");
  if (diffraction != nullptr) {
    diffraction->verify(home, *output / kRecording, result.frames);
    result.verified_frames = result.frames;
    return result;
  }
  const std::uint64_t period = input != nullptr ? input->frames : UINT64_MAX;
  if (output != nullptr)
    result.verified_frames = read_back(*output / kRecording, result.frames, pattern, period, steps);
  if (steps != nullptr) {
    steps->verify(result.frames, period);
    result.verified_frames = result.frames;
  }
  return result;
}

void record_input(JobInput& input, const Job& job, const TestPattern& pattern, bool on_gpu,
                  std::uint64_t frames, double seconds) {
  const bool is_npy = job.read_writers == 0;
  // From the GPU, so that its encoder makes the chunks, as it does those of a recording at line rate.
  const bool from_gpu = on_gpu && job.codec != Codec::none;
  input.name = is_npy ? "frames.npy" : kRecording;
  const TemporaryFolder home;
  link_folders(input.files, home.path(), "out");
  const std::string text =
      "pipeline:\n" +
      generate_step(pattern, fmt::format(", frames: {}, memory: {}", frames, from_gpu ? "gpu" : "host")) +
      (is_npy ? fmt::format("  - {{type: write, path: out0/{}}}\n", input.name)
              : write_step(input.files, job.read_writers, job.codec));
  const Registry registry = builtin_steps();
  const std::unique_ptr<Device> cpu = open_cpu();
  RunOptions options;
  options.device = from_gpu ? &shared_gpu() : cpu.get();
  options.duration = from_seconds(seconds);
  EndResult result;
  take_report(run_watched(parse_config(text, home / "job", registry), options, seconds), result);
  if (result.frames == 0) throw RunError("no frame was recorded for it to read; raise --seconds");
  input.frames = result.frames;
}

}  // namespace framewire::bench
