#include "apps/bench/measure_job.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "apps/bench/file_loops.h"
#include "apps/link_trials/bare_loops.h"
#include "apps/link_trials/sampler.h"
#include "apps/process/signals.h"
#include "pipeline/base/core/parallel.h"
#include "pipeline/base/core/text.h"
#include "stages/codecs/bitshuffle.h"

namespace framewire::bench {
namespace {

using namespace trials;

/// An input in memory is played again and again. It is far longer than any processor's cache.
constexpr std::uint64_t kInputBytesInMemory = 2 * kGiB;
constexpr std::uint64_t kFewestFrames = 4;

std::size_t chunk_bytes_of(const TestPattern& pattern) {
  std::vector<std::byte> pixels(pattern.format.bytes());
  std::vector<std::byte> chunk(pattern.format.with(Codec::bslz4).bytes());
  // Not the first, which may have spots.
  pattern.draw(1, pixels.data());
  return Bslz4Encoder(size_of(pattern.format.dtype)).encode(pixels, chunk.data());
}

std::string with_threads(const char* call, unsigned threads) {
  return fmt::format("{}, {} thread{}", call, threads, threads == 1 ? "" : "s");
}

}  // namespace

class JobBench::Measurement {
 public:
  Measurement(JobBench& bench, const Case& subject, Result& result)
      : bench_(bench),
        subject_(subject),
        job_(subject.job.value()),
        end_(subject.near.front()),
        pattern_(pattern_of(end_)),
        result_(result),
        on_disk_(job_.has_files() && !std::ranges::all_of(bench.folders_, &Folder::in_memory)) {
    if (job_.has_steps && !bench_.steps_) bench_.steps_.emplace(pattern_);
    if (job_.split) {
      diffraction_.emplace(*pattern_.diffraction,
                           DiffractionJob::Settings{pattern_.distinct, job_.split == Job::Split::bbox});
    }
    if (bench_.chunk_bytes_ == 0) bench_.chunk_bytes_ = chunk_bytes_of(pattern_);
    // The folders may share a file system, and one writer has only the first.
    if (job_.has_files()) room_ = std::ranges::min(bench_.folders_, {}, &Folder::room_bytes).room_bytes;
    if (job_.from == Job::From::file) make_input();
  }

  void run_round() {
    JobStream stream{subject_, pattern_, INT64_MAX, on_disk_};
    measure_line_rate();
    if (input_) {
      const auto threads = static_cast<unsigned>(usable_cores());
      add_bound(with_threads("pread", threads),
                pread_loop(loop_of(threads), input_->files) / bytes_of(job_.codec));
      stream.input = &*input_;
    }
    std::optional<Scratch> output;
    if (job_.writers > 0) {
      const double bytes = job_.has_steps ? static_cast<double>(bench_.steps_->output_format().bytes())
                                          : bytes_of(job_.recorded_codec);
      const std::uint32_t for_each_recorded = diffraction_ ? kHitEvery : 1;
      stream.most_frames = frames_within(room_, bytes, job_.writers) * for_each_recorded;
      const double rate =
          pwrite_loop(loop_of(job_.writers), Scratch(bench_.folders_), room_) / bytes * for_each_recorded;
      add_bound(with_threads("pwrite", job_.writers), rate);
      if (on_disk_) stream.most_frames = std::min(stream.most_frames, frames_in_time(rate, job_.writers));
      stream.output = &output.emplace(bench_.folders_);
    }
    if (job_.has_steps) stream.steps = &*bench_.steps_;
    if (diffraction_) stream.diffraction = &*diffraction_;
    take(stream.run(bench_.peer_));
  }

  void finish() {
    result_.frames_per_s = spread_of(rates_);
    result_.near_cpu_cores = quantile(cpu_cores_, 0.5);
    for (const auto& [name, rates] : bounds_) {
      const Spread rate = spread_of(rates);
      if (!result_.ceiling.empty() && rate.median >= result_.ceiling_frames_per_s.median) continue;
      result_.ceiling = name;
      result_.ceiling_frames_per_s = rate;
    }
    result_.line_frames_per_s = spread_of(line_rates_);
    result_.limited_by = limiting_stage(result_.loads, result_.frame_bytes, result_.share());
    if (job_.from != Job::From::link && result_.limited_by == "the link") result_.limited_by = "no one step";
  }

 private:
  double bytes_of(Codec codec) const {
    return static_cast<double>(codec == Codec::none ? pattern_.format.bytes() : bench_.chunk_bytes_);
  }

  FileLoop loop_of(unsigned threads) const {
    return {pattern_.format.bytes(), threads, end_.seconds, on_disk_};
  }

  /// With a margin for the files' own structures, and for an encoder whose chunks are longer than liblz4's.
  static std::uint64_t frames_within(std::uint64_t room, double frame_bytes, unsigned writers) {
    const double each = 1.125 * frame_bytes + 256;
    const std::uint64_t for_files = (writers + 1) * 64 * kKiB;
    const auto frames =
        static_cast<std::uint64_t>(static_cast<double>(room - std::min(room, for_files)) / each);
    if (frames >= kFewestFrames) return frames;
    throw RunError(fmt::format(
        "the {} that it may write are too little for {} frames; name another --folder, or a smaller --shape",
        human_bytes(room), kFewestFrames));
  }

  /// A disk's cache would take far more in the case's seconds, and the sync then last for minutes.
  std::uint64_t frames_in_time(double rate, unsigned writers) const {
    return std::max(
        {static_cast<std::uint64_t>(2 * rate * end_.seconds), std::uint64_t{2} * writers, kFewestFrames});
  }

  void make_input() {
    const unsigned writers = std::max(job_.read_writers, 1U);
    const double bytes = bytes_of(job_.codec);
    const std::uint64_t room = job_.writers > 0 ? room_ / 3 : room_;
    std::uint64_t frames = frames_within(room, bytes, writers);
    if (on_disk_) {
      frames = std::min(
          frames,
          frames_in_time(pwrite_loop(loop_of(writers), Scratch(bench_.folders_), room) / bytes, writers));
    } else {
      frames =
          std::min(frames, std::max(kInputBytesInMemory / static_cast<std::uint64_t>(bytes), kFewestFrames));
    }
    input_.emplace(Scratch(bench_.folders_));
    record_input(*input_, job_, pattern_, end_.on_gpu, frames, 2 * end_.seconds);
    room_ -= std::min(room_, input_->files.bytes());
  }

  /// Line rate is how many uncompressed frames reach the job's device in a second, by the slowest loop on
  /// their way.
  void measure_line_rate() {
    using Kind = BareLoop::Kind;
    BareLoop loop{bench_.peer_.our_hardware().gpu.empty() ? Kind::host_copy : Kind::to_gpu,
                  pattern_.format.bytes(), end_.seconds / 3, end_.connections};
    double rate = quantile(run_local_loop(loop).frames_per_s, 0.5);
    result_.line = name_of(loop.kind);
    if (job_.from == Job::From::link && subject_.transport != Transport::shm) {
      loop.kind = subject_.transport == Transport::rdma ? Kind::rdma_write : Kind::sockets;
      const double network = quantile(bench_.peer_.run(loop).frames_per_s, 0.5);
      if (network < rate) result_.line = name_of(loop.kind);
      rate = std::min(rate, network);
    }
    line_rates_.push_back(rate);
    // Frames that stay in host memory are not bound by it.
    if (!end_.on_gpu && job_.from != Job::From::link) return;
    add_bound(result_.line + (job_.codec == Codec::none ? "" : " of chunks"),
              rate * bytes_of(Codec::none) / bytes_of(job_.codec));
  }

  void add_bound(const std::string& name, double frames_per_s) { bounds_[name].push_back(frames_per_s); }

  void take(EndResult outcome) {
    rates_.push_back(outcome.samples.frames_per_s.front());
    cpu_cores_.push_back(outcome.samples.cpu_cores);
    result_.latency = outcome.samples.latency;
    result_.frames += outcome.frames;
    result_.verified_frames += outcome.verified_frames;
    result_.transport = outcome.transport;
    result_.emulated = outcome.transport == "rdma" &&
                       (bench_.peer_.hardware().rdma_emulated || bench_.peer_.our_hardware().rdma_emulated);
    if (!outcome.data_path.empty()) result_.data_paths = {outcome.data_path};
    result_.dispatch = outcome.dispatch;
    result_.fallbacks = std::move(outcome.fallbacks);
    result_.loads = std::move(outcome.loads);
  }

  JobBench& bench_;
  const Case& subject_;
  Job job_;
  const End& end_;
  TestPattern pattern_;
  Result& result_;
  bool on_disk_;
  /// What may yet be written.
  std::uint64_t room_ = 0;
  std::optional<JobInput> input_;
  std::optional<DiffractionJob> diffraction_;
  /// A figure for each round.
  std::vector<double> rates_, cpu_cores_, line_rates_;
  std::map<std::string, std::vector<double>> bounds_;
};

Result JobBench::measure(const Case& subject, int rounds) {
  Result result{.group = subject.group, .name = subject.name, .frame_bytes = subject.frame_bytes()};
  result.job = subject.job;
  try {
    Measurement measurement(*this, subject, result);
    for (int round = 0; round < rounds && !interrupted(); ++round) measurement.run_round();
    if (!interrupted()) measurement.finish();
  } catch (const std::exception& error) {
    result.error = error.what();
  }
  return result;
}

}  // namespace framewire::bench
