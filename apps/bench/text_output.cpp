#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "apps/bench/output.h"
#include "pipeline/base/core/text.h"

namespace framewire::bench {
namespace {

/// Three significant digits, and never an exponent.
std::string figure(double value) {
  const int decimals = value > 0 ? std::clamp(2 - static_cast<int>(std::floor(std::log10(value))), 0, 4) : 0;
  return fmt::format("{:.{}f}", value, decimals);
}

std::string label_of(const Result& result) {
  return printable(result.id()) + (result.emulated ? " (emulated)" : "");
}
std::string cores_of(const Result& result) {
  return fmt::format("{:.1f}+{:.1f}", result.near_cpu_cores, result.far_cpu_cores);
}
std::string percentiles(const LatencySummary& latency) {
  return figure(latency.p50_us) + "/" + figure(latency.p99_us);
}

enum class Section : std::uint8_t { throughput, latency, job };

Section section_of(const Result& result) {
  if (result.job) return Section::job;
  return result.paced ? Section::latency : Section::throughput;
}

template <class Row>
Table table_of(const Benchmark& benchmark, Section section, std::vector<std::string> heading, Row row) {
  Table table{std::move(heading)};
  for (const Result& result : benchmark.results) {
    if (section_of(result) == section)
      table.push_back(result.error.empty() ? row(result)
                                           : std::vector<std::string>{label_of(result), "failed"});
  }
  return table.size() > 1 ? table : Table{};
}

std::vector<std::string> job_notes(const Benchmark& benchmark) {
  if (std::ranges::none_of(benchmark.results, [](const Result& result) { return result.job.has_value(); }))
    return {};
  std::vector<std::string> lines{
      "Jobs have Poisson counts with a mean of 3. Their GB/s are of pixels, and line rate is the bare "
      "loop's, of "
      "uncompressed frames."};
  if (benchmark.near.gpu.empty())
    lines.emplace_back(
        "There is no GPU here, so the jobs ran on the CPU, and the copy in line rate is a memcpy.");
  for (const Folder& folder : benchmark.folders) {
    lines.push_back(fmt::format("Files were in {}, on {}: {}.", folder.path.string(), folder.file_system,
                                folder.in_memory
                                    ? "that is memory, and says nothing of a disk, which --folder measures"
                                    : "writing is timed until they are synced, and they leave this host's "
                                      "cache before they are read"));
  }
  if (const auto writers = benchmark.writers_worth_having())
    lines.push_back(
        fmt::format("For raw frames there, 'writers: {}' is within a tenth of the best.", *writers));
  return lines;
}

}  // namespace

std::optional<unsigned> Benchmark::writers_worth_having() const {
  std::map<unsigned, double> rates;
  double best = 0;
  for (const Result& result : results) {
    if (!result.job || result.job->from != Job::From::memory || !result.error.empty()) continue;
    rates[result.job->writers] = result.frames_per_s.median;
    best = std::max(best, result.frames_per_s.median);
  }
  if (rates.size() < 2) return std::nullopt;
  return std::ranges::find_if(rates, [&](const auto& entry) { return entry.second >= 0.9 * best; })->first;
}

std::optional<std::string> Benchmark::failure() const {
  for (const Result& result : results) {
    if (!result.error.empty()) return fmt::format("{} failed: {}", result.id(), result.error);
  }
  if (!min_gbit_s) return std::nullopt;
  if (results.empty()) return "nothing was measured, so the pass mark was not met";
  const Result& first = results.front();
  if (first.gbit_s(first.frames_per_s.median) >= *min_gbit_s) return std::nullopt;
  return fmt::format("{} reached {} Gbit/s, under the pass mark of {}; it is limited by {}", first.id(),
                     figure(first.gbit_s(first.frames_per_s.median)), *min_gbit_s, first.limited_by);
}

std::string describe(const trials::Hardware& hardware) {
  return printable(
      fmt::format("{}; {} cores of {}; {}",
                  hardware.gpu.empty() ? fmt::format("no GPU ({})", hardware.why_no_gpu)
                                       : fmt::format("{} (driver {})", hardware.gpu, hardware.driver),
                  hardware.cores, hardware.cpu,
                  hardware.rdma_devices.empty() ? "no RDMA device" : join(hardware.rdma_devices, ", ")));
}

Table throughput_table(const Benchmark& benchmark) {
  return table_of(benchmark, Section::throughput,
                  {"case", "frames/s", "Gbit/s", "p10-p90", "share", "of ceiling", "limited by", "p50/p99 us",
                   "cores", "data path"},
                  [](const Result& result) {
                    const Spread& rate = result.frames_per_s;
                    return std::vector{
                        label_of(result),
                        figure(rate.median),
                        figure(result.gbit_s(rate.median)),
                        figure(result.gbit_s(rate.low)) + "-" + figure(result.gbit_s(rate.high)),
                        fmt::format("{:.2f}", result.share()),
                        figure(result.gbit_s(result.ceiling_frames_per_s.median)) + " " + result.ceiling,
                        printable(result.limited_by),
                        percentiles(result.latency),
                        cores_of(result),
                        printable(join(result.data_paths, " > "))};
                  });
}

Table job_table(const Benchmark& benchmark) {
  return table_of(
      benchmark, Section::job,
      {"job", "frames/s", "GB/s", "x line rate", "share", "of ceiling, frames/s", "limited by", "cores"},
      [](const Result& result) {
        return std::vector{label_of(result),
                           figure(result.frames_per_s.median),
                           figure(result.gb_s()),
                           fmt::format("{:.2f}", result.times_line_rate()),
                           fmt::format("{:.2f}", result.share()),
                           figure(result.ceiling_frames_per_s.median) + " " + result.ceiling,
                           printable(result.limited_by),
                           fmt::format("{:.1f}", result.near_cpu_cores)};
      });
}

Table latency_table(const Benchmark& benchmark) {
  return table_of(benchmark, Section::latency,
                  {"case (4 KiB at 1 kHz)", "p50/p99 us", "max us", "bare loop p50/p99", "share", "cores",
                   "callbacks", "polled", "doorbells"},
                  [](const Result& result) {
                    const bool bounded = !result.ceiling.empty();
                    return std::vector{label_of(result),
                                       percentiles(result.latency),
                                       figure(result.latency.max_us),
                                       bounded ? percentiles(result.ceiling_latency) : "-",
                                       bounded ? fmt::format("{:.2f}", result.share()) : "-",
                                       cores_of(result),
                                       std::to_string(result.dispatch.callbacks),
                                       std::to_string(result.dispatch.polled),
                                       std::to_string(result.dispatch.doorbells)};
                  });
}

std::vector<std::string> notes(const Benchmark& benchmark) {
  std::vector<std::string> lines;
  const auto add = [&](const std::string& line) {
    if (std::ranges::find(lines, printable(line)) == lines.end()) lines.push_back(printable(line));
  };
  std::uint64_t verified = 0;
  for (const Result& result : benchmark.results) {
    verified += result.verified_frames;
    if (!result.error.empty()) add(fmt::format("{} failed: {}", result.id(), result.error));
    if (result.error.empty() && result.verified_frames == 0)
      add(result.id() + " makes its own frames, so they were counted but not compared.");
    if (result.emulated) add("The RDMA device is emulated in software: its figures say nothing of a NIC's.");
    for (const Fallback& fallback : result.fallbacks) {
      add(fmt::format("The {} was {}, not {}: {}. Remedy: {}.", fallback.what, fallback.used, fallback.wanted,
                      fallback.reason, fallback.remedy));
    }
  }
  for (const std::string& line : job_notes(benchmark)) add(line);
  if (!benchmark.not_run.empty())
    add("It was cut short before these: " + join(benchmark.not_run, "; ") + ".");
  add(fmt::format(
      "Medians over {} x {:g} s a case, less the first fifth. {} frames were compared with a reference. "
      "Cores are this process's + the peer's.",
      benchmark.rounds, benchmark.seconds, verified));
  return lines;
}

std::string as_text(const Benchmark& benchmark) {
  std::string text =
      benchmark.one_host
          ? fmt::format("Two processes on one host: {}\n", describe(benchmark.near))
          : fmt::format("Here: {}\nPeer: {}\n", describe(benchmark.near), describe(benchmark.far));
  for (const Table& table : {throughput_table(benchmark), latency_table(benchmark), job_table(benchmark)}) {
    if (!table.empty()) text += "\n" + align_columns(table);
  }
  return text + "\n" + join(notes(benchmark), "\n") + "\n";
}

}  // namespace framewire::bench
