#include "stages/formats/hdf5/find_detector.h"

#include <algorithm>
#include <array>

#include "stages/formats/hdf5/element_type.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/hdf5/series.h"

namespace framewire::hdf5 {
namespace {

std::vector<std::string> detectors_in(hid_t file, const std::string& entry) {
  std::vector<std::string> names = groups_in(file, entry, "NXdetector");
  for (const std::string& instrument : groups_in(file, entry, "NXinstrument"))
    std::ranges::copy(groups_in(file, instrument, "NXdetector"), std::back_inserter(names));
  return names;
}

bool have_like_frames(const Id& one, const Id& other) {
  const auto frame_of = [](const Id& dataset) {
    Shape shape = shape_of(dataset.get());
    if (shape.size() > 2) shape.erase(shape.begin());
    const auto type = element_type_of(dataset.get());
    return std::pair(shape, type ? std::optional(type->dtype) : std::nullopt);
  };
  return frame_of(one) == frame_of(other);
}

/// Whether an entry puts the dataset forward as what it has measured.
bool is_main_data(hid_t file, const std::string& entry, const std::string& name) {
  const std::string group = group_of(name);
  const std::string member = member_of(name);
  if (is_numbered_data(member)) return true;
  if (member != attribute_text(find_object(file, group).get(), "signal").value_or("data") && member != "data")
    return false;
  return group == entry || member_of(group) == "data" ||
         groups_in(file, entry, "NXdata") == std::vector{group};
}

}  // namespace

bool has_class(hid_t file, const std::string& name, std::string_view nexus_class) {
  const Id group = find_if_readable(file, name);
  return is_group(group) &&
         attribute_text(group.get(), "NX_class").value_or("NX" + member_of(name)) == nexus_class;
}

std::vector<std::string> groups_in(hid_t file, const std::string& parent, std::string_view nexus_class) {
  std::vector<std::string> names;
  for (const std::string& member : members_of(find_object(file, parent).get())) {
    if (!is_numbered_data(member) && has_class(file, name_in(parent, member), nexus_class))
      names.push_back(name_in(parent, member));
  }
  return names;
}

std::optional<std::string> find_detector(hid_t file, const std::string& name) {
  const std::string group = group_of(name);
  if (has_class(file, group, "NXdetector"))
    return member_of(name) == "data" || is_numbered_data(member_of(name)) ? std::optional(group)
                                                                          : std::nullopt;
  std::string entry = group;
  std::vector<std::string> detectors = detectors_in(file, entry);
  while (detectors.empty() && entry != "/" && !has_class(file, entry, "NXentry")) {
    entry = group_of(entry);
    detectors = detectors_in(file, entry);
  }
  const Id frames = find_object(file, name);
  std::vector<std::string> possible;
  for (const std::string& detector : detectors) {
    const Id own = find_if_readable(file, name_in(detector, "data"));
    if (is_same_object(own, frames)) return detector;
    if (!is_dataset(own) || have_like_frames(own, frames)) possible.push_back(detector);
  }
  const auto namesake = std::ranges::find(possible, member_of(group), member_of);
  if (namesake != possible.end() && member_of(name) == "data") return *namesake;
  if (possible.empty() || !is_main_data(file, entry, name)) return std::nullopt;
  // Diodes and counters are detectors too, and say nothing of pixels.
  if (possible.size() > 1) {
    std::erase_if(possible, [&](const std::string& detector) {
      return std::ranges::none_of(
          std::array{"pixel_mask", "detectorSpecific", "saturation_value"}, [&](const char* field) {
            return static_cast<bool>(find_if_readable(file, name_in(detector, field)));
          });
    });
  }
  return possible.size() == 1 ? std::optional(possible.front()) : std::nullopt;
}

}  // namespace framewire::hdf5
