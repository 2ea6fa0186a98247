#include "stages/formats/hdf5/detector.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "framewire/invalid_pixels.h"
#include "pipeline/base/core/log.h"
#include "pipeline/base/core/text.h"
#include "pipeline/base/frame/pixel_bounds.h"
#include "stages/formats/detector_header.h"
#include "stages/formats/hdf5/find_detector.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/hdf5/pixel_mask.h"
#include "stages/formats/nexus/experiment.h"
#include "stages/formats/nexus/tree.h"

namespace framewire::hdf5 {
namespace {

/// NXmx allows pixel_mask_2 and so on as well.
bool is_mask_name(std::string_view member) {
  constexpr std::string_view kNumbered = "pixel_mask_";
  return member == "pixel_mask" ||
         (member.starts_with(kNumbered) && parse_integer(member.substr(kNumbered.size())));
}

}  // namespace

Detector::Detector(Id file, const std::string& group) : file_(std::move(file)), groups_{group} {
  if (const std::string more = name_in(group, "detectorSpecific");
      is_group(find_if_readable(file_.get(), more)))
    groups_.push_back(more);
}

std::optional<Detector> Detector::of(hid_t file, const std::string& name) {
  if (const auto group = find_detector(file, name)) return Detector(owned(H5Iget_file_id(file)), *group);
  // A link may lead into the detector's own file.
  const Id frames = find_object(file, name);
  if (file_of(frames.get()) == file_of(file)) return std::nullopt;
  Id linked = owned(H5Iget_file_id(frames.get()));
  const std::string there = name_of_object(frames.get());
  if (!is_same_object(frames, find_if_readable(linked.get(), there))) return std::nullopt;
  const auto group = find_detector(linked.get(), there);
  return group ? std::optional(Detector(std::move(linked), *group)) : std::nullopt;
}

Id Detector::find_field(const char* field) const {
  for (const std::string& group : groups_) {
    try {
      if (Id found = find_object(file_.get(), name_in(group, field)); is_dataset(found)) return found;
    } catch (const InputError& error) {
      warn_of_unused(field, error);
    }
  }
  return {};
}

void Detector::warn_of_unused(const std::string& field, const InputError& error) const {
  log::sparingly(fmt::format("the detector's {} is not used: {}", field,
                             about_file(file_of(file_.get()), error.what())));
}

std::optional<double> Detector::number(const char* field) const {
  const Id dataset = find_field(field);
  return dataset ? dataset_number(dataset.get()) : std::nullopt;
}

std::string Detector::text(const char* field) const {
  const Id dataset = find_field(field);
  return dataset ? lowercase(dataset_text(dataset.get())) : "";
}

std::optional<std::uint64_t> Detector::planned_frames() const {
  constexpr double kMostFrames = 1e18;
  const auto images = number("nimages");
  if (!images) return std::nullopt;
  // In the modes in which a trigger's length is the exposure, each gives one image.
  const std::string mode = text("trigger_mode");
  const double frames = (mode == "exte" || mode == "inte" ? 1 : *images) * number("ntrigger").value_or(1);
  return static_cast<std::uint64_t>(std::clamp(frames, 0.0, kMostFrames));
}

void Detector::describe_invalid(ArrayFacts& frames, const std::function<DType()>& stored) const {
  if (traits_of(frames.dtype).complex) return;
  add_limits(frames, stored);
  add_masks(frames);
}

void Detector::describe_experiment(ArrayFacts& frames, std::optional<std::uint64_t> first) const {
  nexus::describe_experiment(file_.get(), groups_.front(), {first, planned_frames()}, frames);
}

void Detector::add_limits(ArrayFacts& frames, const std::function<DType()>& stored) const {
  const auto [lowest, highest] = visit_component(frames.dtype, []<class T>(T) {
    return std::pair<double, double>(std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max());
  });
  const bool is_float = traits_of(frames.dtype).kind == NumberKind::floating;
  const bool has_marks = frames.attributes.contains(kInvalidRuleAttribute);
  InvalidRule rule = has_marks ? InvalidRule::find(frames.attributes) : InvalidRule::usual_for(frames.dtype);
  std::string names;
  for (const char* field : {"description", "model", "detector_name", "local_name", "type"})
    names += text(field) + '\n';
  rule.below = rule_of_detector(names, frames.dtype).below;
  if (!is_float && (has_marks || !rule_of_detector(names, DType::u32).empty())) {
    // An Eiger sums readouts of fewer bits into an image, so their depth counts only for want of the other.
    const double bits = number("bit_depth_image").value_or(number("bit_depth_readout").value_or(0));
    if (!has_marks) rule.equal = std::min(highest, InvalidRule::marks_of(stored()).equal.value_or(highest));
    rule.equal = rule.equal.value_or(highest);
    if ((bits == 8 || bits == 16 || bits == 32) && std::exp2(bits) - 1 < *rule.equal)
      rule.at_least = std::exchange(rule.equal, std::exp2(bits) - 1);
  }
  const auto underload = number("underload_value");
  auto saturation = number("saturation_value");
  if (!saturation) saturation = number("countrate_correction_count_cutoff");
  // Writers that do not know them leave zeros.
  if (saturation && *saturation > std::max(0.0, underload.value_or(0)) && *saturation < highest) {
    const double beyond = visit_component(
        frames.dtype, [&]<class T>(T) { return static_cast<double>(lowest_above<T>(*saturation).value()); });
    rule.at_least = std::min(rule.at_least.value_or(highest), beyond);
  }
  if (underload && *underload > lowest && *underload < saturation.value_or(highest))
    rule.below = is_float ? *underload : std::ceil(*underload);
  if (rule != InvalidRule::usual_for(frames.dtype)) rule.store(frames.attributes);
}

void Detector::add_masks(ArrayFacts& frames) const {
  PixelMask mask;
  for (const std::string& group : groups_) {
    for (const std::string& member : members_of(find_object(file_.get(), group).get())) {
      if (!is_mask_name(member)) continue;
      try {
        add_pixel_mask(file_.get(), name_in(group, member), frames, mask);
      } catch (const InputError& error) {
        warn_of_unused(member, error);
      }
    }
    // DECTRIS keeps the same one in both.
    if (!mask.empty()) break;
  }
  try {
    if (mask.empty()) mask = masks_of_channels(frames);
  } catch (const InputError& error) {
    warn_of_unused("pixel_mask", error);
  }
  store_mask(frames.attributes, mask);
}

/// NXmx of 2024 names a frame's planes beside the data, and has a group for each in the detector.
PixelMask Detector::masks_of_channels(const ArrayFacts& frames) const {
  const std::string& detector = groups_.front();
  const Id list = find_if_readable(file_.get(), name_in(group_of(group_of(detector)), "data/channel"));
  const Shape frame = frames.usual_frame();
  if (!is_dataset(list) || frame.size() != 3 || element_count(frame) > kMaxFrameBytes) return {};
  const nexus::Value names = nexus::read_item(list).value_or(nexus::Item()).value.value_or(nullptr);
  if (!names.is_array() || names.size() != frame[0] || !names.front().is_string()) return {};
  PixelMask all;
  for (const nexus::Value& name : names) {
    PixelMask plane(frame[1] * frame[2]);
    add_pixel_mask(file_.get(), name_in(detector, name.get<std::string>() + "_channel/pixel_mask"), frames,
                   plane);
    if (plane.size() != frame[1] * frame[2]) return {};
    all.insert(all.end(), plane.begin(), plane.end());
  }
  return all;
}

}  // namespace framewire::hdf5
