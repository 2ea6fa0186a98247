#include "stages/recording/output_path.h"

#include <fmt/core.h>
#include <fnmatch.h>
#include <glob.h>
#include <nlohmann/json.hpp>

#include <array>
#include <charconv>
#include <ctime>

#include "pipeline/base/core/fingerprint.h"
#include "pipeline/base/core/text.h"
#include "pipeline/base/core/windows_path.h"
#include "stages/formats/input_file.h"

namespace framewire {
namespace {

constexpr std::string_view kMetaPrefix = "meta.";
constexpr std::size_t kLongestText = 100;
constexpr std::string_view kPartWildcard = "[0-9][0-9][0-9][0-9]*";

/// `pattern` with each {name} replaced by `lookup(name)`, and {{ by a brace.
template <class Lookup>
std::string expand(std::string_view pattern, Lookup lookup) {
  std::string result;
  while (!pattern.empty()) {
    const bool doubled = pattern.starts_with("{{") || pattern.starts_with("}}");
    if (doubled || !pattern.starts_with('{')) {
      result += pattern.front();
      pattern.remove_prefix(doubled ? 2 : 1);
      continue;
    }
    const std::size_t close = pattern.find('}');
    if (close == std::string_view::npos) throw InputError("a '{' is never closed; write '{{' for a brace");
    result += lookup(std::string(pattern.substr(1, close - 1)));
    pattern.remove_prefix(close + 1);
  }
  return result;
}

std::string as_name(const std::string& text, bool hashed) {
  const std::string hash = hashed ? fmt::format("-{:016x}", Fingerprint().add(text).value()[0]) : "";
  std::size_t length = std::min(text.size(), kLongestText - hash.size());
  // Not inside a character of UTF-8.
  while (hashed && length > 0 && (static_cast<unsigned char>(text[length]) & 0xc0) == 0x80) --length;
  std::string name = text.substr(0, length) + hash;
  for (char& character : name) {
    const auto code = static_cast<unsigned char>(character);
    if (character == '/' || character == '\\' || code < 0x20 || code == 0x7f) character = '_';
  }
  // So that it is never "..", hidden or empty, whatever stands beside it.
  if (name.starts_with('.')) name.front() = '_';
  return name.empty() ? "_" : name;
}

std::string utc_stamp(std::int64_t time_ns) {
  const std::time_t seconds = time_ns / 1'000'000'000;
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(),
          std::strftime(text.data(), text.size(), "%Y%m%dT%H%M%SZ", ::gmtime_r(&seconds, &parts))};
}

std::string from_stream(const std::string& name, const StreamInfo& stream, bool hashed) {
  if (name == "stream") return as_name(stream.name, hashed);
  if (name == "time") {
    const std::uint32_t repeats = stream.earlier_that_second;
    return utc_stamp(stream.started_ns) + (repeats > 0 ? fmt::format("-{}", repeats + 1) : "");
  }
  const auto value = stream.metadata.find(name.substr(kMetaPrefix.size()));
  if (value == stream.metadata.end()) {
    throw InputError(
        fmt::format("needs {{{}}}, which the stream's metadata lacks; add it at the source", name));
  }
  return as_name(value->second, hashed);
}

std::vector<std::string> texts_in(std::string_view pattern, const std::string& stream_name,
                                  const TextMap& metadata) {
  std::vector<std::string> texts;
  expand(pattern, [&](const std::string& name) {
    if (name == "stream") texts.push_back(stream_name);
    if (name.starts_with(kMetaPrefix) && metadata.contains(name.substr(kMetaPrefix.size())))
      texts.push_back(metadata.at(name.substr(kMetaPrefix.size())));
    return "";
  });
  return texts;
}

std::vector<std::filesystem::path> files_matching(const std::string& wildcards) {
  glob_t found{};
  if (::glob(wildcards.c_str(), 0, nullptr, &found) != 0) return {};
  std::vector<std::filesystem::path> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  ::globfree(&found);
  return paths;
}

}  // namespace

OutputPath::OutputPath(std::filesystem::path folder, std::string pattern)
    : folder_(std::move(folder)), pattern_(std::move(pattern)) {
  check_output_path(pattern_);
  expand(pattern_, [](const std::string& name) {
    if (name != "stream" && name != "time" && name != "part" && !name.starts_with(kMetaPrefix)) {
      throw InputError(fmt::format("{{{}}} is no placeholder; {}", name,
                                   suggestion(name, {"stream", "time", "part", "meta.KEY"})));
    }
    return "";
  });
}

std::optional<std::filesystem::path> OutputPath::resolve(const StreamInfo* stream, std::uint64_t part) const {
  bool known = true;
  const std::string text = expand(pattern_, [&](const std::string& name) {
    if (name == "part") return fmt::format("{:04}", part);
    known &= stream != nullptr;
    return stream != nullptr ? from_stream(name, *stream, hashes_texts_) : "";
  });
  return known ? std::optional(folder_ / text) : std::nullopt;
}

OutputPath OutputPath::with_suffix(std::string_view text) const {
  OutputPath other = *this;
  other.pattern_.insert(pattern_.size() - extension().size(), text);
  return other;
}

OutputPath OutputPath::told_apart() const {
  OutputPath other = *this;
  other.hashes_texts_ = true;
  return other;
}

OutputPath OutputPath::fit_for(const StreamInfo& stream) const {
  const auto is_long = [](const std::string& text) { return text.size() > kLongestText; };
  return std::ranges::any_of(texts_in(pattern_, stream.name, stream.metadata), is_long) ? told_apart()
                                                                                        : *this;
}

bool OutputPath::distinguishes(const StreamInfo& stream, const std::string& other_name,
                               const TextMap& other_metadata) const {
  // As JSON, since that is how the other's were kept.
  const auto kept = [this](const std::string& name, const TextMap& metadata) {
    return nlohmann::json(texts_in(pattern_, name, metadata))
        .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  return kept(stream.name, stream.metadata) != kept(other_name, other_metadata);
}

std::vector<std::uint64_t> OutputPath::existing_parts(const StreamInfo& stream) const {
  std::vector<std::uint64_t> parts;
  std::error_code error;
  if (!has_part())
    return exists(resolve(&stream).value_or(""), error) ? std::vector<std::uint64_t>{0} : parts;
  const std::string before = wildcards(&stream).substr(0, wildcards(&stream).find(kPartWildcard));
  for (const std::filesystem::path& found : files_matching(wildcards(&stream))) {
    // Digits of the pattern's own may follow its number.
    const std::string& text = found.native();
    const std::size_t start = before.size() - static_cast<std::size_t>(std::ranges::count(before, '\\'));
    for (std::size_t end = start + 4;
         end <= text.size() && std::isdigit(static_cast<unsigned char>(text[end - 1])) != 0; ++end) {
      std::uint64_t part = 0;
      std::from_chars(&text[start], &text[end], part);
      if (equivalent(found, resolve(&stream, part).value_or(""), error)) parts.push_back(part);
    }
  }
  return parts;
}

std::string OutputPath::wildcards(const StreamInfo* stream, bool first_part_at_any_time) const {
  // Marked by characters that no stream's text has, so that all else can be escaped.
  const std::string marked = expand(pattern_, [&](const std::string& name) -> std::string {
    if (name == "part") return first_part_at_any_time ? "0000" : "\x01";
    if (first_part_at_any_time && name == "time") return "\x02";
    return stream != nullptr ? from_stream(name, *stream, hashes_texts_) : "\x02";
  });
  std::error_code error;
  std::string result;
  for (const char character :
       std::filesystem::weakly_canonical(std::filesystem::absolute(folder_ / marked), error).string()) {
    if (character == '\x01') {
      result += kPartWildcard;
    } else if (character == '\x02') {
      result += '*';
    } else if (character == kAnyCharacter) {
      result += '?';
    } else {
      if (std::string_view("*?[\\").find(character) != std::string_view::npos) result += '\\';
      result += character;
    }
  }
  return result;
}

std::vector<std::filesystem::path> OutputPath::first_and_existing(const StreamInfo* stream) const {
  const auto first = resolve(stream);
  if (!first) return {};
  std::vector paths{*first};
  const auto found = has_part() ? files_matching(wildcards(stream)) : std::vector<std::filesystem::path>();
  // One is enough to refuse, and a long recording has thousands.
  if (std::error_code error; !found.empty() && !std::filesystem::equivalent(found.back(), *first, error))
    paths.push_back(found.back());
  return paths;
}

std::vector<std::filesystem::path> OutputPath::existing_at_other_times(
    const StreamInfo& stream, std::filesystem::path (*rename)(const std::filesystem::path&)) const {
  return files_matching(rename(wildcards(&stream, true)).string());
}

bool OutputPath::could_be(const std::filesystem::path& path) const {
  std::error_code error;
  return ::fnmatch(wildcards(nullptr).c_str(),
                   std::filesystem::weakly_canonical(std::filesystem::absolute(path), error).c_str(),
                   FNM_PATHNAME) == 0;
}

std::set<std::string> OutputPath::placeholders(bool in_name_alone) const {
  std::set<std::string> names;
  expand(std::string_view(pattern_).substr(in_name_alone ? pattern_.rfind('/') + 1 : 0),
         [&](const std::string& name) {
           names.insert(name);
           return "";
         });
  return names;
}

std::vector<std::string> OutputPath::metadata_keys() const {
  std::vector<std::string> keys;
  expand(pattern_, [&](const std::string& name) {
    if (name.starts_with(kMetaPrefix)) keys.push_back(name.substr(kMetaPrefix.size()));
    return "";
  });
  return keys;
}

std::string OutputPath::extension() const { return extension_of(pattern_); }

}  // namespace framewire
