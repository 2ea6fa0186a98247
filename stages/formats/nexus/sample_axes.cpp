#include "stages/formats/nexus/sample_axes.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace framewire::nexus {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SampleAxis, name, is_rotation, vector, offset_m, field, value)

std::vector<SampleAxis> find_sample_axes(const TextMap& attributes) try {
  constexpr std::size_t kMostAxes = 64;
  const std::string_view text = text_in(attributes, kSampleAxesAttribute);
  if (text.empty() || text.size() > kMostAxes * 1024) return {};
  const auto json = nlohmann::json::parse(text);
  return json.size() <= kMostAxes ? json.get<std::vector<SampleAxis>>() : std::vector<SampleAxis>();
} catch (const nlohmann::json::exception&) {
  return {};
}

void store_sample_axes(TextMap& attributes, const std::vector<SampleAxis>& axes) {
  if (!axes.empty()) attributes[kSampleAxesAttribute] = nlohmann::json(axes).dump();
}

std::string valid_name(std::string_view text) {
  constexpr std::size_t kLongest = 40;
  std::string name(text.substr(0, kLongest));
  const auto is_digit = [](char one) { return one >= '0' && one <= '9'; };
  std::ranges::replace_if(
      name, [&](char one) { return !is_digit(one) && (one < 'a' || one > 'z') && (one < 'A' || one > 'Z'); },
      '_');
  return name.empty() || is_digit(name.front()) ? "_" + name : name;
}

}  // namespace framewire::nexus
