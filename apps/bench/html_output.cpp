#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <span>

#include "apps/bench/output.h"

namespace framewire::bench {
namespace {

constexpr const char* kPageStart = R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>framewire bench</title><style>
:root { color-scheme: light dark; --bar: #2b7bba; --pale: #8884 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1.1rem; margin: 1.8rem 0 .2rem }
p { margin: .3rem 0 } .failed { color: #d33; font-weight: 600 } .scroll { overflow-x: auto }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { text-align: left; padding: .2rem .9rem .2rem 0; border-bottom: 1px solid var(--pale) }
svg { width: 100%; min-width: 40rem; max-width: 56rem; font-size: 13px; fill: currentColor }
.ceiling { fill: var(--pale) } .value { fill: var(--bar) } .spread { stroke: currentColor }
</style></head><body><h1>framewire bench</h1>
)";

constexpr double kLabelWidth = 190;
constexpr double kBarWidth = 480;
constexpr double kRowHeight = 26;

std::string escaped(std::string_view text) {
  std::string result;
  for (const char character : text) {
    const bool special = std::string_view("<>&\"'").find(character) != std::string_view::npos;
    result += special ? fmt::format("&#{};", static_cast<int>(character)) : std::string(1, character);
  }
  return result;
}

/// What one row of a plot shows, in the plot's unit.
struct Bar {
  double value, low, high, ceiling;
  std::string caption;
};

Bar bar_of(const Result& result) {
  if (!result.error.empty()) return {0, 0, 0, 0, "failed"};
  if (result.paced) {
    const LatencySummary& latency = result.latency;
    return {latency.p50_us, latency.p50_us, latency.p99_us, result.ceiling_latency.p50_us,
            fmt::format("p50 {:.1f}, p99 {:.1f} µs", latency.p50_us, latency.p99_us)};
  }
  const Spread& rate = result.frames_per_s;
  if (result.job) {
    return {rate.median, rate.low, rate.high, result.ceiling_frames_per_s.median,
            fmt::format("{:.0f} frames/s, {:.1f} GB/s, {:.0f}%", rate.median, result.gb_s(),
                        100 * result.share())};
  }
  return {result.gbit_s(rate.median), result.gbit_s(rate.low), result.gbit_s(rate.high),
          result.gbit_s(result.ceiling_frames_per_s.median),
          fmt::format("{:.1f} Gbit/s, {:.0f}%{}", result.gbit_s(rate.median), 100 * result.share(),
                      result.emulated ? " (emulated)" : "")};
}

std::string plot(std::span<const Result> results) {
  std::vector<Bar> bars;
  double longest = 1e-9;
  for (const Result& result : results) {
    Bar bar = bar_of(result);
    // A copy within one GPU would dwarf the rest of these groups, so there each ceiling is as long as any
    // other.
    if ((result.group == "direction" || result.group == "steps") && bar.ceiling > 0) {
      bar = {bar.value / bar.ceiling, bar.low / bar.ceiling, bar.high / bar.ceiling, 1, bar.caption};
    }
    longest = std::max({longest, bar.high, bar.ceiling});
    bars.push_back(std::move(bar));
  }
  const double scale = kBarWidth / longest;
  std::string svg = fmt::format(R"(<div class="scroll"><svg role="img" viewBox="0 0 900 {}">)",
                                kRowHeight * static_cast<double>(bars.size()));
  for (std::size_t row = 0; row < bars.size(); ++row) {
    const Bar& bar = bars[row];
    svg += fmt::format(
        R"svg(<g transform="translate({} {})"><text x="-8" y="17" text-anchor="end">{}</text>)svg"
        R"(<rect class="ceiling" y="2" width="{:.1f}" height="22"/><rect class="value" y="7" width="{:.1f}" height="12"/>)"
        R"(<path class="spread" d="M{:.1f} 13H{:.1f}"/><text x="{}" y="17">{}</text></g>)",
        kLabelWidth, kRowHeight * static_cast<double>(row), escaped(results[row].name), bar.ceiling * scale,
        bar.value * scale, bar.low * scale, bar.high * scale, kBarWidth + 10, escaped(bar.caption));
  }
  return svg + "</svg></div>\n";
}

std::string title_of(const std::string& group) {
  static const std::map<std::string, std::string> titles{
      {"direction", "Directions, each against its own ceiling"},
      {"steps", "With steps, each against its own ceiling"},
      {"duplex", "Both ways at once"},
      {"size", "Frame size"},
      {"depth", "Ring depth"},
      {"staging", "Direct against staged"},
      {"latency", "From a frame's arrival to its kernel's end (shorter is better)"},
      {"round-trip", "Send, receive, kernel, send back (shorter is better)"},
      {"record", "Recording"},
      {"decode", "Compressed frames into correct, bin 2, stats"},
      {"replay", "Files into correct, bin 2, stats"},
      {"file-to-file", "Files through correct, bin 2, stats to a recording"},
      {"diffraction", "Compressed frames into integrate, spots and veto, with the hits recorded"},
      {"config", "Your config"}};
  return titles.at(group);
}

std::string html_table(const Table& table) {
  if (table.empty()) return "";
  std::string html = R"(<div class="scroll"><table>)";
  for (const auto& row : table) {
    html += "<tr>";
    for (const std::string& cell : row)
      html += fmt::format("<{0}>{1}</{0}>", &row == table.data() ? "th" : "td", escaped(cell));
    html += "</tr>\n";
  }
  return html + "</table></div><br>\n";
}

}  // namespace

std::string as_html(const Benchmark& benchmark) {
  std::string html = kPageStart;
  if (const auto failure = benchmark.failure())
    html += fmt::format("<p class=\"failed\">{}</p>\n", escaped(*failure));
  html += fmt::format("<p>{}: {}</p>\n", benchmark.one_host ? "Two processes on one host" : "Here",
                      escaped(describe(benchmark.near)));
  if (!benchmark.one_host) html += fmt::format("<p>Peer: {}</p>\n", escaped(describe(benchmark.far)));
  html +=
      "<p>Blue is framewire's median, and grey the bare loop measured beside it. The line runs from the 10th "
      "to the "
      "90th percentile, or for latency to the 99th.</p>\n";
  for (auto first = benchmark.results.begin(); first != benchmark.results.end();) {
    const auto end = std::find_if(first, benchmark.results.end(),
                                  [&](const Result& other) { return other.group != first->group; });
    html += fmt::format("<h2>{}</h2>\n{}", escaped(title_of(first->group)), plot({first, end}));
    first = end;
  }
  html += "<h2>All figures</h2>\n" + html_table(throughput_table(benchmark)) +
          html_table(latency_table(benchmark)) + html_table(job_table(benchmark));
  for (const std::string& note : notes(benchmark)) html += fmt::format("<p>{}</p>\n", escaped(note));
  return html + fmt::format("<p>framewire {}</p></body></html>\n", escaped(benchmark.near.framewire));
}

}  // namespace framewire::bench
