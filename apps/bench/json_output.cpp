#include <nlohmann/json.hpp>

#include "apps/bench/output.h"

namespace framewire::bench {
namespace {

using Json = nlohmann::ordered_json;

Json json_of(const Spread& spread) {
  return {{"median", spread.median}, {"p10", spread.low}, {"p90", spread.high}};
}

Json ceiling_of(const Result& result) {
  if (result.ceiling.empty()) return nullptr;
  Json json{{"name", result.ceiling},
            {"frames_per_s", json_of(result.ceiling_frames_per_s)},
            {"gbit_s", result.gbit_s(result.ceiling_frames_per_s.median)}};
  if (result.paced) json["latency_us"] = to_json(result.ceiling_latency);
  return json;
}

Json job_of(const Result& result) {
  if (!result.job || !result.error.empty()) return nullptr;
  return {{"writers", result.job->writers},
          {"pixel_gb_s", result.gb_s()},
          {"line_rate", {{"name", result.line}, {"frames_per_s", json_of(result.line_frames_per_s)}}},
          {"times_line_rate", result.times_line_rate()}};
}

Json json_of(const Result& result) {
  Json json{{"case", result.id()},
            {"error", result.error.empty() ? Json() : Json(result.error)},
            {"transport", result.transport},
            {"emulated", result.emulated},
            {"data_paths", result.data_paths},
            {"frame_bytes", result.frame_bytes},
            {"frames", result.frames},
            {"verified_frames", result.verified_frames},
            {"frames_per_s", json_of(result.frames_per_s)},
            {"gbit_s", result.gbit_s(result.frames_per_s.median)},
            {"latency_us", to_json(result.latency)},
            {"cpu_cores", {{"here", result.near_cpu_cores}, {"peer", result.far_cpu_cores}}},
            {"ceiling", ceiling_of(result)},
            {"share", result.ceiling.empty() ? Json() : Json(result.share())},
            {"limited_by", result.limited_by},
            {"dispatch", to_json(result.dispatch)},
            {"fallbacks", Json::array()},
            {"busy", Json::array()},
            {"job", job_of(result)}};
  for (const trials::StepLoad& load : result.loads)
    json["busy"].push_back({{"step", load.name}, {"share", load.busy}, {"ring_full", load.starved}});
  for (const Fallback& fallback : result.fallbacks) json["fallbacks"].push_back(to_json(fallback));
  return json;
}

}  // namespace

std::string as_json(const Benchmark& benchmark) {
  const auto failure = benchmark.failure();
  const auto writers = benchmark.writers_worth_having();
  const char* unless_failed = benchmark.not_run.empty() ? "ok" : "interrupted";
  Json json{
      {"version", 1},
      {"status", failure ? "failed" : unless_failed},
      {"error", failure ? Json(*failure) : Json()},
      {"seconds", benchmark.seconds},
      {"rounds", benchmark.rounds},
      {"min_gbit_s", benchmark.min_gbit_s ? Json(*benchmark.min_gbit_s) : Json()},
      {"one_host", benchmark.one_host},
      {"hardware", {{"here", trials::to_json(benchmark.near)}, {"peer", trials::to_json(benchmark.far)}}},
      {"not_run", benchmark.not_run},
      {"folders", Json::array()},
      {"writers_worth_having", writers ? Json(*writers) : Json()},
      {"results", Json::array()}};
  for (const Folder& folder : benchmark.folders) {
    json["folders"].push_back({{"path", folder.path.string()},
                               {"file_system", folder.file_system},
                               {"in_memory", folder.in_memory},
                               {"room_bytes", folder.room_bytes}});
  }
  for (const Result& result : benchmark.results) json["results"].push_back(json_of(result));
  return to_text(json);
}

}  // namespace framewire::bench
