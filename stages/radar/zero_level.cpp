#include "stages/radar/zero_level.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"

namespace framewire::radar {
namespace {

/// Each is FRAMES:EACH, or FRAMES:mean.
constexpr const char* kZeroSumsAttribute = "sample_zero.sums";
constexpr const char* kUneven = "uneven";

}  // namespace

ZeroLevel ZeroLevel::find(const TextMap& attributes, DType dtype) {
  if (text_in(attributes, kSampleZeroAttribute) == kUneven) return {NAN};
  ZeroLevel zero{number_in(attributes, kSampleZeroAttribute).value_or(usual_zero(dtype))};
  std::istringstream text(std::string{text_in(attributes, kZeroSumsAttribute)});
  std::string each;
  for (std::uint32_t frames = 0; zero.sums.size() < kMaxSteps && text >> frames >> each && frames > 0;)
    zero.sums.push_back({static_cast<double>(frames), parse_number(each.substr(1))});
  return zero;
}

void ZeroLevel::store(TextMap& attributes, DType dtype) const {
  attributes.erase(kSampleZeroAttribute);
  attributes.erase(kZeroSumsAttribute);
  if (std::isnan(whole)) {
    attributes[kSampleZeroAttribute] = kUneven;
    return;
  }
  if (whole != usual_zero(dtype) || !sums.empty()) set_number(attributes, kSampleZeroAttribute, whole);
  std::vector<std::string> words;
  words.reserve(sums.size());
  for (const auto& [frames, each] : sums)
    words.push_back(each ? fmt::format("{}:{}", frames, *each) : fmt::format("{}:mean", frames));
  if (!words.empty()) attributes[kZeroSumsAttribute] = join(words, " ");
}

ZeroLevel ZeroLevel::scaled(double gain, double offset) const {
  ZeroLevel zero{whole * gain + offset, sums};
  for (Sum& sum : zero.sums) {
    if (sum.each) *sum.each *= gain;
  }
  return zero;
}

ZeroLevel ZeroLevel::summed(double frames, bool mean) const {
  ZeroLevel zero{mean ? whole : whole * frames, sums};
  if (!sums.empty() || zero.whole != whole)
    zero.sums.push_back({frames, mean ? std::nullopt : std::optional(whole)});
  return zero;
}

void ZeroLevel::require_one() const {
  if (!std::isnan(whole)) return;
  throw InputError(
      "its samples have no single zero, as 'correct' multiplied them by a map before they were centred; give "
      "that step a 'dark', or put {type: convert, dtype: f32, offset: -ZERO} before it");
}

double ZeroLevel::at(float fullness) const {
  double zero = whole;
  double share = fullness;
  double rounding = 2e-7 * share;
  double weight = 1;
  // Of a sum's inputs, only the last can itself be short.
  for (auto sum = sums.rbegin(); sum != sums.rend() && fullness < 1; ++sum) {
    rounding *= sum->frames;
    const double inputs = std::clamp(std::ceil(share * sum->frames - rounding), 1.0, sum->frames);
    share = share * sum->frames - (inputs - 1);
    zero -= weight * sum->each.value_or(0) * (sum->frames - inputs);
    if (!sum->each) weight /= inputs;
  }
  return zero;
}

}  // namespace framewire::radar
