#include "stages/formats/recording_status.h"

#include <nlohmann/json.hpp>

#include <fstream>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/fingerprint.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/engine/status/report.h"
#include "stages/formats/file_format.h"
#include "stages/formats/hdf5/hdf5.h"
#include "stages/formats/iso_time.h"
#include "stages/formats/recording_links.h"
#include "stages/formats/sigmf.h"

namespace framewire {
namespace {

constexpr int kStatusVersion = 1;
constexpr std::size_t kMaxStatusBytes = kMaxMaskTextBytes + 16 * kMaxConfigBytes;

template <class Value>
nlohmann::ordered_json or_null(const std::optional<Value>& value) {
  return value ? nlohmann::ordered_json(*value) : nlohmann::ordered_json();
}

template <class Value>
std::optional<Value> unless_null(const nlohmann::json& json, const char* field) {
  const auto value = json.find(field);
  return value == json.end() || value->is_null() ? std::nullopt : std::optional(value->get<Value>());
}

std::optional<FrameFormat> stored_format(const nlohmann::json& json) {
  if (!json.contains("shape")) return std::nullopt;
  const auto dtype = parse_dtype(json.at("dtype").get<std::string>());
  if (!dtype) throw InputError("has no known type");
  FrameFormat format{json["shape"].get<Shape>(), *dtype};
  format.validate();
  return format;
}

}  // namespace

FileSample sample_of(const std::filesystem::path& file, Range bytes) {
  std::string text(std::min<std::uint64_t>(bytes.count, 4 * kKiB), '\0');
  std::ifstream stream(file, std::ios::binary);
  stream.seekg(static_cast<std::streamoff>(bytes.first)).read(text.data(), std::ssize(text));
  text.resize(static_cast<std::size_t>(stream.gcount()));
  return {bytes.first, text.size(), Fingerprint().add(text).value()[0]};
}

std::vector<Field> parse_fields(const std::string& json) {
  std::vector<Field> fields;
  for (const auto& field : nlohmann::json::parse(json))
    fields.push_back(
        {field.at("name"), parse_dtype(field.at("dtype").get<std::string>()).value(), field.at("unit")});
  check_fields(fields);
  return fields;
}

std::filesystem::path status_path(const std::filesystem::path& recording) {
  return recording.string().append(kStatusSuffix);
}

void write_status_file(const std::filesystem::path& recording, const StreamInfo& stream,
                       const RecordingStatus& status, const std::optional<FileSample>& sample,
                       const std::optional<FramesFacts>& frames) {
  nlohmann::ordered_json json{
      {"version", kStatusVersion},
      {"status", status.status},
      {"finished", status.finished},
      {"stream", stream.name},
      {"metadata", stream.metadata},
      {"start_time", iso_time(stream.started_ns)},
      {"end_time", or_null(status.end_ns ? std::optional(iso_time(*status.end_ns)) : std::nullopt)},
      {"expected_frames", or_null(stream.expected_frames)},
      {"frames", or_null(status.end_ns ? std::optional(status.frames) : std::nullopt)},
      {"incomplete", status.incomplete},
      {"dropped", or_null(status.dropped)},
      {"maps", attributes_under(stream.attributes, kMapPrefix)},
      {"sample", or_null(sample)}};
  if (frames) {
    json["part"] = frames->part;
    json["first_id"] = stream.first_id;
    json["first_time_ns"] = or_null(frames->first_time_ns);
    json["shape"] = stream.format.shape;
    json["dtype"] = name_of(stream.format.dtype);
    json["attributes"] = stream.attributes;
    if (!frames->fields.empty()) json["fields"] = to_json(frames->fields);
  }
  if (!status.changes.empty()) json["changes"] = to_json(status.changes);
  replace_small_file(status_path(recording),
                     json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n",
                     status.dropped.has_value());
}

std::optional<FoundStatus> read_status_file(const std::filesystem::path& recording) {
  const std::filesystem::path path = status_path(recording);
  std::error_code error;
  const std::uintmax_t bytes = file_size(path, error);
  if (error) return std::nullopt;
  try {
    const auto json = bytes > kMaxStatusBytes ? nlohmann::json() : nlohmann::json::parse(std::ifstream(path));
    const bool is_sigmf = format_of_extension(extension_of(recording)) == FileFormat::sigmf;
    if (const auto sample = json.value("sample", nlohmann::json());
        !sample.is_null() && !has_sample(is_sigmf ? sigmf_data_path(recording) : recording, sample))
      return std::nullopt;
    FoundStatus found{{json.at("status"), json.at("finished")},
                      json.value("stream", ""),
                      json.value("metadata", TextMap())};
    found.incomplete = json.value("incomplete", std::uint64_t{0});
    found.frames = unless_null<std::uint64_t>(json, "frames").value_or(0);
    found.dropped = unless_null<std::map<std::string, std::uint64_t>>(json, "dropped");
    found.start_time = json.value("start_time", "");
    found.expected_frames = unless_null<std::uint64_t>(json, "expected_frames");
    found.format = stored_format(json);
    found.attributes = json.value("attributes", TextMap());
    for (const auto& [name, hash] : json.value("maps", TextMap())) found.attributes[kMapPrefix + name] = hash;
    found.first_id = unless_null<std::uint64_t>(json, "first_id");
    found.part = unless_null<std::uint64_t>(json, "part");
    found.first_time_ns = unless_null<std::int64_t>(json, "first_time_ns");
    found.fields = parse_fields(json.value("fields", nlohmann::json::array()).dump());
    for (const auto& change : json.value("changes", nlohmann::json::array()))
      found.changes.push_back({change.at("from_frame"), change.at("key"), change.at("value")});
    return found;
  } catch (const std::exception&) {
    // A loss of power can leave that of a running recording empty.
    return FoundStatus{{kUnreadable}};
  }
}

std::optional<FoundStatus> find_status(const std::filesystem::path& recording) {
  if (std::error_code error; !is_regular_file(recording, error)) return std::nullopt;
  auto found = read_status_file(recorded_name(recording));
  if (found || format_of_extension(extension_of(recording)) != FileFormat::hdf5) return found;
  return hdf5::read_status(recording);
}

}  // namespace framewire
