#include "pipeline/engine/status/report.h"

#include <nlohmann/json.hpp>

namespace framewire {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kReportVersion = 1;

Json to_json(const StepReport& step) {
  Json json{{"name", step.name},   {"type", step.type},     {"frames", step.frames},
            {"bytes", step.bytes}, {"memory", step.memory}, {"busy_s", step.busy_s}};
  if (step.codec_s > 0) json["codec_s"] = step.codec_s;
  if (step.link) json.update(framewire::to_json(*step.link));
  if (!step.summary.empty()) json["summary"] = step.summary;
  if (step.skipped) json["skipped"] = true;
  if (!step.disabled.empty()) json["disabled"] = step.disabled;
  return json;
}

}  // namespace

Json to_json(const StepReport::Link& link) {
  Json peers = Json::array();
  for (const StepReport::Peer& peer : link.peers) {
    peers.push_back({{"name", peer.name},
                     {"connected", peer.connected},
                     {"frames", peer.frames},
                     {"missed", peer.missed},
                     {"reconnects", peer.reconnects},
                     {"error", peer.error.empty() ? Json() : Json(peer.error)}});
  }
  return {{"transport", link.transport},
          {"data_path", link.data_path},
          {"staged_bytes", link.staged_bytes},
          {"credit_wait_s", link.credit_wait_s},
          {"reconnects", link.reconnects},
          {"duplicates", link.duplicates},
          {"resent", link.resent},
          {"possibly_duplicated", link.possibly_duplicated},
          {"checksums", link.checksums},
          {"checksum_failures", link.checksum_failures},
          {"incomplete", link.incomplete},
          {"peers", std::move(peers)}};
}

void list_outputs(Json& list, const std::string& step, const std::vector<StepReport::Output>& outputs) {
  for (const StepReport::Output& output : outputs) {
    list.push_back({{"step", step},
                    {"path", output.path},
                    {"replaces", output.replaces.empty() ? Json() : Json(output.replaces)}});
  }
}

Json to_json(const FrameFormat& format) {
  Json json{{"shape", format.shape}, {"dtype", name_of(format.dtype)}};
  if (format.is_compressed()) json["compression"] = "bslz4";
  if (!format.is_table()) return json;
  json = {{"shape", nullptr}, {"dtype", nullptr}, {"most_rows", format.most_rows()}};
  for (const Column& column : format.table)
    json["columns"].push_back({{"name", column.name},
                               {"dtype", name_of(column.dtype)},
                               {"unit", column.unit},
                               {"length", column.length}});
  return json;
}

Json to_json(const std::vector<Field>& fields) {
  Json json = Json::array();
  for (const Field& field : fields)
    json.push_back({{"name", field.name}, {"dtype", name_of(field.dtype)}, {"unit", field.unit}});
  return json;
}

Json to_json(const std::vector<KeyChange>& changes) {
  Json json = Json::array();
  for (const KeyChange& change : changes)
    json.push_back({{"from_frame", change.from_frame}, {"key", change.key}, {"value", change.value}});
  return json;
}

Json to_json(const StreamInfo& stream) {
  Json json{{"name", stream.name}, {"metadata", stream.metadata}};
  json.update(to_json(stream.format));
  if (!stream.fields.empty()) json["fields"] = to_json(stream.fields);
  return json;
}

std::uint64_t payload_bytes(const FrameFormat& format, std::uint64_t frames, std::uint64_t bytes) {
  return format.is_table() ? bytes / std::max<std::uint64_t>(frames, 1)
                           : format.elements() * size_of(format.dtype);
}

Json to_json(const Ledger& frames) {
  return {{"offered", frames.offered()},
          {"completed", frames.completed()},
          {"dropped", frames.dropped_by_reason()},
          {"in_flight", frames.in_flight()}};
}

double Report::frames_per_s() const {
  return active_s > 0 ? static_cast<double>(frames.processed()) / active_s : 0;
}

double Report::payload_gbit_s() const {
  if (!stream || steps.empty()) return 0;
  return frames_per_s() *
         static_cast<double>(payload_bytes(stream->format, steps.front().frames, steps.front().bytes)) * 8 /
         1e9;
}

Json to_json(const Fallback& fallback) {
  return {{"step", fallback.step.empty() ? Json() : Json(fallback.step)},
          {"what", fallback.what},
          {"wanted", fallback.wanted},
          {"used", fallback.used},
          {"reason", fallback.reason},
          {"remedy", fallback.remedy}};
}

Json to_json(const DispatchReport& dispatch) {
  Json launches = Json::object();
  for (const auto& [frames, count] : dispatch.launches) launches[std::to_string(frames)] = count;
  return {{"mode", dispatch.mode},
          {"callbacks", dispatch.callbacks},
          {"polled", dispatch.polled},
          {"doorbells", dispatch.doorbells},
          {"late_doorbells", dispatch.late_doorbells},
          {"skipped_doorbells", dispatch.skipped_doorbells},
          {"launches", launches}};
}

Json to_json(const LatencySummary& latency) {
  return {{"p50", latency.p50_us}, {"p99", latency.p99_us}, {"max", latency.max_us}};
}

Json to_json(const std::optional<Limit>& limit) {
  if (!limit) return {};
  return {{"steps", limit->steps},
          {"saturated", limit->is_saturated()},
          {"reason", limit->reason},
          {"writers", limit->writers ? Json(*limit->writers) : Json()}};
}

Json to_json(const Report& report) {
  const bool failed = report.outcome.status == Status::failed;
  Json json{{"version", kReportVersion},
            {"status", name_of(report.outcome.status)},
            {"error", failed ? Json(report.outcome.failure.message) : Json()},
            {"other_errors", report.outcome.later_failures},
            {"device", report.device.empty() ? Json() : Json(report.device)},
            {"fallbacks", Json::array()},
            {"stream", report.stream ? to_json(*report.stream) : Json()},
            {"elapsed_s", report.elapsed_s},
            {"active_s", report.active_s},
            {"frames_per_s", report.frames_per_s()},
            {"payload_gbit_s", report.payload_gbit_s()},
            {"frames", to_json(report.frames)},
            {"completed_earlier", report.frames.completed_earlier()},
            {"withheld", report.frames.withheld()},
            {"tail", report.tail_is_known ? "known" : "unknown"},
            {"latency_us", to_json(report.latency)},
            {"limit", to_json(report.limit)},
            {"dispatch", to_json(report.dispatch)},
            {"changes", to_json(report.changes)},
            {"outputs", Json::array()},
            {"steps", Json::array()}};
  for (const Fallback& fallback : report.fallbacks) json["fallbacks"].push_back(to_json(fallback));
  for (const StepReport& step : report.steps) {
    list_outputs(json["outputs"], step.name, step.outputs);
    json["steps"].push_back(to_json(step));
  }
  return json;
}

std::string to_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace framewire
