#include "stages/detectors/dectris/message.h"

#include <algorithm>

#include "pipeline/base/core/limits.h"
#include "stages/detectors/dectris/json_part.h"

namespace framewire::dectris {

nlohmann::json json_object_in(std::string_view text) {
  if (text.size() > 256 * kKiB) return {};
  // It keeps its own stack, so depth costs no more than length.
  nlohmann::json parsed = nlohmann::json::parse(text, nullptr, false);
  if (!parsed.is_object()) return {};
  return parsed;
}

std::string plain_text(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  std::string plain(text.substr(0, kLongest));
  std::ranges::replace_if(plain, [](unsigned char letter) { return letter < ' ' || letter > '~'; }, '?');
  return plain;
}

std::optional<DType> dtype_named(std::string_view name) {
  if (name == "uint8") return DType::u8;
  if (name == "uint16") return DType::u16;
  if (name == "uint32") return DType::u32;
  return name == "float32" ? std::optional(DType::f32) : std::nullopt;
}

void add_label(std::string_view key, std::string_view value, TextMap& labels) {
  if (labels.size() < kMostListed && !key.empty()) labels.emplace(plain_text(key), plain_text(value));
}

void add_json_labels(std::string_view appendix, TextMap& labels) {
  const nlohmann::json object = json_object_in(appendix);
  for (const auto& [key, value] : object.items()) {
    if (value.is_string()) add_label(key, value.get_ref<const std::string&>(), labels);
    if (value.is_number()) add_label(key, value.dump(), labels);
  }
}

}  // namespace framewire::dectris
