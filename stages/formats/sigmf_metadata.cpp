#include "stages/formats/sigmf_metadata.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <fstream>
#include <set>

#include "pipeline/core/error.h"
#include "pipeline/core/limits.h"
#include "pipeline/core/text.h"
#include "stages/attribute_names.h"
#include "stages/formats/sigmf.h"

namespace framewire {
namespace {

using Json = nlohmann::json;

/// The other file of a pair: in the case of the one that is named, unless only the other case exists.
std::filesystem::path partner_of(const std::filesystem::path& path, const std::string& lower,
                                 const std::string& upper) {
  if (extension_of(path) == lower) return path;
  const bool is_lower = path.extension() == extension_of(path);
  auto alike = std::filesystem::path(path).replace_extension(is_lower ? lower : upper);
  auto unlike = std::filesystem::path(path).replace_extension(is_lower ? upper : lower);
  std::error_code error;
  return !exists(alike, error) && exists(unlike, error) ? unlike : alike;
}

/// Takes 1e3 and 2.0 too, as many tools write every number so.
std::uint64_t json_count(const Json& value, const char* field) {
  if (value.is_number_unsigned()) return value.get<std::uint64_t>();
  const double number = value.is_number() ? value.get<double>() : -1;
  if (number < 0 || number > 0x1p62 || number != std::floor(number))
    throw InputError(fmt::format("has a '{}' that is no whole number; correct it", field));
  return static_cast<std::uint64_t>(number);
}

std::uint64_t count_field(const Json& object, const char* field, std::uint64_t absent = 0) {
  return object.contains(field) ? json_count(object[field], field) : absent;
}

std::optional<double> number_field(const Json& object, const char* field) {
  if (!object.contains(field) || object[field].is_null()) return std::nullopt;
  const Json& value = object[field];
  if (value.is_number()) return value.get<double>();
  if (const auto number = value.is_string() ? parse_number(value.get<std::string>()) : std::nullopt)
    return number;
  throw InputError(fmt::format("has a '{}' that is no number; correct it", field));
}

/// Such as ci16_le: real or complex, a type, and the byte order of any that is wider than a byte.
void parse_datatype(const std::string& written, SigmfMetadata& metadata) {
  const std::vector<std::string> words = split(lowercase(trimmed(written)), '_');
  const bool marked = !words.empty() && (words[0].starts_with('r') || words[0].starts_with('c'));
  const auto component = marked ? parse_dtype(words[0].substr(1)) : std::nullopt;
  const bool ordered = words.size() == 2 && (words[1] == "le" || words[1] == "be");
  if (!component || name_of(*component) != words[0].substr(1) || traits_of(*component).complex ||
      *component == DType::u64 || *component == DType::i64 || (words.size() > 1 && !ordered)) {
    throw InputError(
        fmt::format("has the datatype '{}', which is not SigMF's; write one such as ci16_le", written));
  }
  if (!ordered && size_of(*component) > 1) {
    throw InputError(
        fmt::format("has the datatype '{0}', with no byte order; write {0}_le or {0}_be", written));
  }
  metadata.component = *component;
  metadata.complex = words[0].starts_with('c');
  metadata.big_endian = ordered && words[1] == "be";
}

void parse_global(const Json& global, SigmfMetadata& metadata) {
  if (!global.contains("core:datatype")) throw InputError("has no 'core:datatype' under 'global'; add it");
  parse_datatype(global["core:datatype"].get<std::string>(), metadata);
  if (global.value("core:metadata_only", false)) throw InputError("is metadata only, and has no samples");
  if (global.contains("core:dataset") && !global["core:dataset"].is_null())
    metadata.data_path.replace_filename(
        std::filesystem::path(global["core:dataset"].get<std::string>()).filename());
  metadata.channels = count_field(global, "core:num_channels", 1);
  if (metadata.channels == 0 || metadata.channels > kMaxFrameBytes)
    throw InputError(fmt::format("claims {} channels; correct 'core:num_channels'", metadata.channels));
  metadata.trailing_bytes = count_field(global, "core:trailing_bytes");
  if (global.contains(kSigmfShapeField)) {
    metadata.frame.emplace();
    for (const Json& axis : global[kSigmfShapeField])
      metadata.frame->push_back(json_count(axis, kSigmfShapeField));
  }
  for (const char* fact : kRadarFacts) {
    const auto value =
        global.contains(kSigmfRadarField) ? number_field(global[kSigmfRadarField], fact) : std::nullopt;
    if (value && (*value > 0 || std::string_view(fact) == kRangeOffsetAttribute))
      set_number(metadata.attributes, fact, *value);
  }
  if (const auto rate = number_field(global, "core:sample_rate"); rate > 0)
    set_number(metadata.attributes, kSampleRateAttribute, *rate);
}

/// Takes captures as they are parsed and keeps no annotations, as a long recording can have millions.
struct CaptureCollector {
  bool operator()(int depth, Json::parse_event_t event, const Json& parsed) {
    if (static_cast<std::size_t>(depth) > kMaxConfigDepth)
      throw InputError("is nested too deeply to be SigMF");
    if (depth == 1 && event == Json::parse_event_t::key) section = parsed.get<std::string>();
    if (depth != 2 || event != Json::parse_event_t::object_end || section == "global") return true;
    if (section != "captures") return false;
    if (const auto frequency = number_field(parsed, "core:frequency"); frequency && frequencies.size() < 2)
      frequencies.insert(*frequency);
    last_start = std::max(last_start, count_field(parsed, "core:sample_start"));
    if (const std::uint64_t bytes = count_field(parsed, "core:header_bytes"))
      headers.push_back({count_field(parsed, "core:sample_start"), bytes});
    return false;
  }

  std::string section;
  std::set<double> frequencies;
  std::uint64_t last_start = 0;
  std::vector<SigmfMetadata::Header> headers;
};

}  // namespace

std::filesystem::path sigmf_meta_path(const std::filesystem::path& path) {
  return partner_of(path, ".sigmf-meta", ".SIGMF-META");
}

std::filesystem::path sigmf_data_path(const std::filesystem::path& path) {
  return partner_of(path, ".sigmf-data", ".SIGMF-DATA");
}

SigmfMetadata SigmfMetadata::load(const std::filesystem::path& meta_path) {
  const InputFile readable(meta_path);
  SigmfMetadata metadata;
  metadata.data_path = sigmf_data_path(meta_path);
  try {
    CaptureCollector captures;
    const Json json = Json::parse(std::ifstream(readable.path(), std::ios::binary), std::ref(captures));
    if (!json.contains("global")) throw InputError("has no 'global' object, so it is not SigMF metadata");
    parse_global(json["global"], metadata);
    // A recording that was retuned has no one carrier.
    if (captures.frequencies.size() == 1 && *captures.frequencies.begin() > 0)
      set_number(metadata.attributes, kCarrierAttribute, *captures.frequencies.begin());
    const std::uint64_t first_sample = count_field(json["global"], "core:offset");
    metadata.last_capture = captures.last_start - std::min(captures.last_start, first_sample);
    metadata.headers = std::move(captures.headers);
    for (Header& header : metadata.headers) header.sample -= std::min(header.sample, first_sample);
  } catch (const InputError& error) {
    throw_bad_file(meta_path, error.what());
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    throw_bad_file(meta_path, fmt::format("is not valid SigMF metadata:{}; correct it, and save it as UTF-8",
                                          printable(reason.substr(reason.find(']') + 1))));
  }
  return metadata;
}

}  // namespace framewire
