#include "stages/formats/frame_attributes.h"

#include <fmt/core.h>

#include <algorithm>

#include "pipeline/core/error.h"
#include "pipeline/frame/invalid_pixels.h"
#include "stages/attribute_names.h"
#include "stages/formats/sigmf.h"

namespace framewire {
namespace {

std::string attribute_or_empty(const ArrayFacts& array, const char* name) {
  const auto entry = array.attributes.find(name);
  return entry == array.attributes.end() ? "" : entry->second;
}

InvalidRule rule_of_array(const ArrayFacts& array) {
  return array.attributes.contains(kInvalidRuleAttribute) ? InvalidRule::find(array.attributes)
                                                          : InvalidRule::usual_for(array.dtype);
}

/// Nothing if one rule cannot say it.
std::optional<InvalidRule> either_rule(const InvalidRule& one, const InvalidRule& other) {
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

PixelMask either_mask(const ArrayFacts& whole, const ArrayFacts& part) {
  const FrameFormat format{whole.usual_frame(), whole.dtype};
  format.validate();
  PixelMask mask = find_mask(whole.attributes, format);
  const PixelMask other = find_mask(part.attributes, format);
  mask.resize(format.elements());
  for (std::size_t i = 0; i < other.size(); ++i) mask[i] |= other[i];
  return mask;
}

/// Whether it holds however the same elements are grouped. One that is not known here may not.
bool holds_in_any_shape(const std::string& name) {
  return std::ranges::find(kRadarFacts, name) != kRadarFacts.end() || name == kInvalidRuleAttribute ||
         name == kInvalidMaskAttribute || name.starts_with(kSigmfZeroAttribute) || name.starts_with("noise.");
}

/// What is said of an axis has one of these in its name. The last axis comes first.
constexpr std::array<std::string_view, 2> kAxisWords{"columns.", "rows."};

/// Which of those `name` has, and where.
std::optional<std::pair<std::size_t, std::size_t>> axis_word_in(const std::string& name) {
  for (std::size_t axis = 0; axis < kAxisWords.size(); ++axis) {
    const std::size_t at = name.find(kAxisWords.at(axis));
    if (at == 0 || (at != std::string::npos && name[at - 1] == '.')) return std::pair(axis, at);
  }
  return std::nullopt;
}

}  // namespace

void AttributeJoiner::add(ArrayFacts& whole, const std::string& first_name, const ArrayFacts& part,
                          const std::string& name) {
  whole.doubts.insert(part.doubts.begin(), part.doubts.end());
  if (whole.attributes == part.attributes) return;
  const auto differs = [&](const char* attribute) {
    return attribute_or_empty(whole, attribute) != attribute_or_empty(part, attribute);
  };
  const auto doubt = [&](const char* attribute, const std::string& what, const char* remedy) {
    whole.doubts.try_emplace(attribute, fmt::format("'{}' and the files from '{}' on {}; read them apart{}",
                                                    name, first_name, what, remedy));
  };
  TextMap joined;
  if (differs(kInvalidRuleAttribute)) {
    const InvalidRule ours = rule_of_array(whole);
    const InvalidRule theirs = rule_of_array(part);
    const auto rule = either_rule(ours, theirs);
    rule.value_or(ours).store(joined);
    if (!rule)
      doubt(kInvalidRuleAttribute,
            fmt::format("mark invalid pixels as '{}' and '{}'", theirs.text(), ours.text()),
            ", or give 'invalid'");
  }
  const std::string mask = attribute_or_empty(part, kInvalidMaskAttribute);
  try {
    if (!mask.empty() && mask != last_mask_ && differs(kInvalidMaskAttribute))
      store_mask(joined, either_mask(whole, part));
  } catch (const InputError&) {
    doubt(kInvalidMaskAttribute, "have masks that cannot be joined", ", or set 'invalid: none'");
  }
  last_mask_ = mask;
  if (differs(kInvalidRowsAttribute) && whole.attributes.contains(kInvalidRowsAttribute) &&
      part.attributes.contains(kInvalidRowsAttribute))
    doubt(kInvalidRowsAttribute, "have their bands in other rows", ", or set 'invalid: none'");
  if (differs(kSigmfZeroAttribute)) doubt(kSigmfZeroAttribute, "have samples with another zero", "");

  for (const char* attribute : {kInvalidMaskAttribute, kInvalidRowsAttribute, kBandsAttribute}) {
    for (const ArrayFacts* array : {&std::as_const(whole), &part}) {
      if (array->attributes.contains(attribute))
        joined.try_emplace(attribute, array->attributes.at(attribute));
    }
  }
  // What else the parts disagree on is not true of the whole.
  std::ranges::set_intersection(whole.attributes, part.attributes, std::inserter(joined, joined.end()));
  whole.attributes = std::move(joined);
}

void reshape_attributes(ArrayFacts& array, const Shape& recorded, const Shape& stored, const Axes& axes) {
  const FrameFormat before{recorded};
  const FrameFormat regrouped{stored};
  const bool same_columns = before.columns() == regrouped.columns();
  const bool same_rows = same_columns && before.rows() == regrouped.rows();
  const bool same_frames = before.elements() == regrouped.elements();
  // Which of the stored axes comes so many from the end, counted from the end too.
  const auto source_of = [&](std::size_t back) {
    return axes.size() <= back ? back : axes.size() - 1 - axes[axes.size() - 1 - back];
  };
  const bool keeps_planes = same_rows && source_of(0) == 0 && source_of(1) == 1;
  if (keeps_planes && same_frames) return;

  TextMap kept;
  for (auto& [name, value] : array.attributes) {
    bool holds = keeps_planes || holds_in_any_shape(name);
    std::string new_name = name;
    if (name.starts_with(kMapPrefix)) {
      holds = true;
    } else if (name == kBandsAttribute || name == kInvalidRowsAttribute) {
      holds = same_frames && name == kBandsAttribute;
    } else if (name == kFirstColumnAttribute || name == "ranged_by") {
      holds = same_columns && source_of(0) == 0;
    } else if (const auto word = axis_word_in(name)) {
      const auto [axis, at] = *word;
      const std::size_t new_axis = source_of(0) == axis ? 0 : 1;
      holds = (axis == 0 ? same_columns : same_rows) && source_of(new_axis) == axis;
      new_name.replace(at, kAxisWords.at(axis).size(), kAxisWords.at(new_axis));
    }
    if (holds) kept[new_name] = std::move(value);
  }
  array.attributes = std::move(kept);
}

void reorder_mask(ArrayFacts& array, const AxisOrder& order) try {
  const PixelMask stored = find_mask(array.attributes, order.format());
  if (!stored.empty()) store_mask(array.attributes, order.of_bytes(stored));
} catch (const InputError& error) {
  array.doubts.try_emplace(kInvalidMaskAttribute, error.what());
}

}  // namespace framewire
