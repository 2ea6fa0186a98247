#include "framewire/invalid_pixels.h"

#include <fmt/core.h>
#include <sodium.h>
#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"

namespace framewire {
namespace {

constexpr int kBase64 = sodium_base64_VARIANT_ORIGINAL;

[[noreturn]] void throw_not_understood(const char* name) {
  throw InputError(fmt::format(
      "the stream's attribute '{}' is not understood; update this node, or give its source 'invalid: none'",
      name));
}

/// Whether a pixel of that type can have the value.
bool can_hold(DType dtype, double value) {
  return visit_component(dtype, [value]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    return !Limits::is_integer ||
           (value == std::floor(value) && value >= static_cast<double>(Limits::lowest()) &&
            value <= static_cast<double>(Limits::max()));
  });
}

}  // namespace

std::optional<InvalidRule> InvalidRule::either(const InvalidRule& one, const InvalidRule& other) {
  InvalidRule both{.below = std::max(one.below, other.below), .nan = one.nan || other.nan};
  both.at_least = one.at_least && other.at_least ? std::min(one.at_least, other.at_least)
                                                 : std::max(one.at_least, other.at_least);
  for (const std::optional<double>& value : {one.equal, other.equal}) {
    if (!value || value < both.below || (both.at_least && value >= both.at_least)) continue;
    if (both.equal && both.equal != value) return std::nullopt;
    both.equal = value;
  }
  return both;
}

InvalidRule InvalidRule::usual_for(DType dtype) {
  return dtype == DType::u32 || dtype == DType::f32 || dtype == DType::f64 ? marks_of(dtype) : InvalidRule{};
}

InvalidRule InvalidRule::marks_of(DType dtype) {
  return visit_component(dtype, []<class T>(T) -> InvalidRule {
    if (std::is_floating_point_v<T>) return {.nan = true};
    return {.equal = static_cast<double>(std::numeric_limits<T>::max())};
  });
}

InvalidRule InvalidRule::find(const TextMap& attributes) {
  InvalidRule rule;
  for (const std::string& part : split(text_in(attributes, kInvalidRuleAttribute), ',')) {
    const std::string_view condition = trimmed(part);
    const std::size_t space = std::min(condition.find(' '), condition.size());
    const std::string_view word = condition.substr(0, space);
    const auto value = parse_number(trimmed(condition.substr(space)));
    if (condition == "nan") {
      rule.nan = true;
    } else if (value && std::isfinite(*value) && (word == "<" || word == "=" || word == ">=")) {
      if (word == "<") rule.below = value;
      if (word == "=") rule.equal = value;
      if (word == ">=") rule.at_least = value;
    } else if (condition != "none" && !condition.empty()) {
      throw_not_understood(kInvalidRuleAttribute);
    }
  }
  return rule;
}

void InvalidRule::store(TextMap& attributes) const { attributes[kInvalidRuleAttribute] = text(); }

std::string InvalidRule::text() const {
  std::vector<std::string> conditions;
  if (below) conditions.push_back(fmt::format("< {}", *below));
  if (equal) conditions.push_back(fmt::format("= {}", *equal));
  if (at_least) conditions.push_back(fmt::format(">= {}", *at_least));
  if (nan) conditions.emplace_back("nan");
  return conditions.empty() ? "none" : join(conditions, ", ");
}

PixelMask find_mask(const TextMap& attributes, const FrameFormat& format) {
  const std::string_view text = text_in(attributes, kInvalidMaskAttribute);
  if (text.empty()) return {};
  const std::size_t colon = text.find(':');
  const auto pixels = static_cast<std::size_t>(parse_integer(text.substr(0, colon)).value_or(0));
  if (pixels == 0 || colon == std::string_view::npos) throw_not_understood(kInvalidMaskAttribute);
  if (format.elements() % pixels != 0) {
    throw InputError(
        fmt::format("its mask of {} pixels does not fit frames of {}; change 'shape', or set 'invalid: none'",
                    pixels, to_string(format.shape)));
  }
  std::vector<unsigned char> deflated(text.size());
  std::vector<unsigned char> bits((pixels + 7) / 8);
  std::size_t deflated_bytes = 0;
  uLongf bytes = bits.size();
  if (sodium_base642bin(deflated.data(), deflated.size(), text.data() + colon + 1, text.size() - colon - 1,
                        nullptr, &deflated_bytes, nullptr, kBase64) != 0 ||
      uncompress(bits.data(), &bytes, deflated.data(), deflated_bytes) != Z_OK || bytes != bits.size())
    throw_not_understood(kInvalidMaskAttribute);
  PixelMask mask(format.elements());
  for (std::size_t i = 0; i < pixels; ++i) mask[i] = bits[i / 8] >> i % 8 & 1U;
  for (std::size_t first = pixels; first < mask.size(); first += pixels)
    std::copy_n(mask.data(), pixels, &mask[first]);
  return mask;
}

void store_mask(TextMap& attributes, const PixelMask& mask) {
  attributes.erase(kInvalidMaskAttribute);
  if (std::ranges::none_of(mask, std::identity())) return;
  std::vector<unsigned char> bits((mask.size() + 7) / 8);
  for (std::size_t i = 0; i < mask.size(); ++i) bits[i / 8] |= (mask[i] != 0 ? 1U : 0U) << i % 8;
  uLongf bytes = compressBound(bits.size());
  std::vector<unsigned char> deflated(bytes);
  if (compress(deflated.data(), &bytes, bits.data(), bits.size()) != Z_OK) throw std::bad_alloc();
  std::string text(sodium_base64_encoded_len(bytes, kBase64), '\0');
  sodium_bin2base64(text.data(), text.size(), deflated.data(), bytes, kBase64);
  text.pop_back();
  if (text.size() > kMaxMaskTextBytes) {
    throw InputError(
        fmt::format("its mask takes {} when packed, and the limit is {}; set 'invalid: none', and give "
                    "'correct' the mask",
                    human_bytes(text.size()), human_bytes(kMaxMaskTextBytes)));
  }
  attributes[kInvalidMaskAttribute] = fmt::format("{}:{}", mask.size(), text);
}

std::vector<BandRows> find_band_rows(const TextMap& attributes) {
  std::vector<BandRows> all;
  for (const std::string& part : split(text_in(attributes, kInvalidRowsAttribute), ',')) {
    if (part.empty()) continue;
    std::vector<std::uint32_t> numbers;
    for (const std::string& word : split(trimmed(part), ' ')) {
      const auto number = parse_integer(word);
      if (!number || !std::in_range<std::uint32_t>(*number)) throw_not_understood(kInvalidRowsAttribute);
      numbers.push_back(static_cast<std::uint32_t>(*number));
    }
    if (numbers.size() != 3 || all.size() > 2 * kMaxPeers) throw_not_understood(kInvalidRowsAttribute);
    all.push_back({{numbers[0], numbers[1]}, numbers[2]});
  }
  return all;
}

void store_band_rows(TextMap& attributes, std::span<const BandRows> all) {
  std::vector<std::string> parts;
  for (const auto& [rows, bands] : all) {
    if (rows.count > 0) parts.push_back(fmt::format("{} {} {}", rows.first, rows.count, bands));
  }
  attributes[kInvalidRowsAttribute] = join(parts, ", ");
  if (parts.empty()) attributes.erase(kInvalidRowsAttribute);
}

bool may_be_invalid(const TextMap& attributes) {
  return InvalidRule::find(attributes).nan || may_be_invalid_numbers(attributes);
}

bool may_be_invalid_numbers(const TextMap& attributes) {
  return InvalidRule::find(attributes).has_numbers() || attributes.contains(kInvalidMaskAttribute) ||
         attributes.contains(kInvalidRowsAttribute);
}

void mark_invalid(TextMap& attributes, DType output) {
  replace_invalid(attributes, may_be_invalid(attributes) ? InvalidRule::marks_of(output) : InvalidRule{});
}

void replace_invalid(TextMap& attributes, const InvalidRule& rule) {
  attributes.erase(kInvalidMaskAttribute);
  attributes.erase(kInvalidRowsAttribute);
  rule.store(attributes);
}

void settle_invalid(TextMap& attributes, const FrameFormat& format) {
  const InvalidRule rule = attributes.contains(kInvalidRuleAttribute) ? InvalidRule::find(attributes)
                                                                      : InvalidRule::usual_for(format.dtype);
  if (rule.equal && !can_hold(format.dtype, *rule.equal)) {
    throw InputError(fmt::format("no {} pixel can be {}, which is to mark invalid ones; change 'invalid'",
                                 name_of(format.dtype), *rule.equal));
  }
  rule.store(attributes);
  if (find_mask(attributes, format).empty()) attributes.erase(kInvalidMaskAttribute);
  const std::vector<BandRows> all = find_band_rows(attributes);
  if (std::ranges::any_of(all, [&](const BandRows& one) { return one.rows.end() > format.rows(); }))
    throw_not_understood(kInvalidRowsAttribute);
  store_band_rows(attributes, all);
}

}  // namespace framewire
