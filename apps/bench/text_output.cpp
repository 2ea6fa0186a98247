#include <fmt/core.h>

#include <algorithm>
#include <cmath>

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

template <class Row>
Table table_of(const Benchmark& benchmark, bool paced, std::vector<std::string> heading, Row row) {
  Table table{std::move(heading)};
  for (const Result& result : benchmark.results) {
    if (result.paced == paced)
      table.push_back(result.error.empty() ? row(result)
                                           : std::vector<std::string>{label_of(result), "failed"});
  }
  return table.size() > 1 ? table : Table{};
}

}  // namespace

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
  return table_of(benchmark, false,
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

Table latency_table(const Benchmark& benchmark) {
  return table_of(benchmark, true,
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
  for (const Table& table : {throughput_table(benchmark), latency_table(benchmark)}) {
    if (!table.empty()) text += "\n" + align_columns(table);
  }
  return text + "\n" + join(notes(benchmark), "\n") + "\n";
}

}  // namespace framewire::bench
