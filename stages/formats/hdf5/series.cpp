#include "stages/formats/hdf5/series.h"

#include <algorithm>

#include "pipeline/base/core/text.h"
#include "stages/formats/hdf5/objects.h"

namespace framewire::hdf5 {
namespace {

constexpr std::string_view kNumberedStem = "data_";
constexpr std::size_t kFewestDigits = 5;

std::uint64_t length_of(const Id& object) {
  const Shape shape = is_dataset(object) ? shape_of(object.get()) : Shape();
  return shape.empty() ? 0 : shape[0];
}

/// Of those that can be opened.
std::uint64_t frames_in(hid_t file, const std::vector<std::string>& names) {
  std::uint64_t frames = 0;
  for (const std::string& name : names) frames += length_of(find_if_readable(file, name));
  return frames;
}

std::vector<std::string> choose_frames(hid_t file, const std::string& group,
                                       std::vector<std::string> numbered) {
  const auto signal = attribute_text(find_object(file, group).get(), "signal");
  const std::string whole_name = name_in(group, "data");
  const Id whole = find_if_readable(file, whole_name);
  const bool says_numbered = signal && is_numbered_data(*signal);
  if (signal && !says_numbered && (signal != "data" || whole)) return {};
  if (!is_dataset(whole)) return numbered;
  // It knows their order, which differs where several writers took turns.
  if (is_virtual(whole.get()))
    return length_of(whole) >= frames_in(file, numbered) ? std::vector{whole_name} : numbered;
  if (says_numbered || is_same_object(whole, find_if_readable(file, numbered.front()))) return numbered;
  return {};
}

}  // namespace

bool is_numbered_data(std::string_view member) {
  return member.starts_with(kNumberedStem) && member.size() >= kNumberedStem.size() + kFewestDigits &&
         member.find_first_not_of("0123456789", kNumberedStem.size()) == std::string_view::npos;
}

std::vector<std::string> numbered_data_in(hid_t file, const std::string& group) {
  std::vector<std::string> names;
  for (const std::string& member : members_of(find_object(file, group).get())) {
    if (is_numbered_data(member)) names.push_back(name_in(group, member));
  }
  return names;
}

std::vector<std::string> find_series(hid_t file, const std::string& group) {
  constexpr int kLevels = 3;
  std::string name = group;
  for (int level = 0; level < kLevels; ++level) {
    if (auto numbered = numbered_data_in(file, name); !numbered.empty()) {
      if (is_group(find_if_readable(file, numbered.front()))) break;
      return choose_frames(file, name, std::move(numbered));
    }
    const std::vector<std::string> members = members_of(find_object(file, name).get());
    const bool has_signal = attribute_text(find_object(file, name).get(), "signal").has_value();
    name = name_in(name, members.size() == 1 ? members.front() : "data");
    const Id next = find_if_readable(file, name);
    if (name.ends_with("/data/data") && !has_signal && is_dataset(next) && is_virtual(next.get()))
      return {name};
    if (!is_group(next)) break;
  }
  return {};
}

bool is_whole_series(hid_t file, const std::vector<std::string>& names) {
  if (names.size() == 1 && member_of(names[0]) == "data")
    return is_virtual(find_object(file, names[0]).get());
  return names == numbered_data_in(file, group_of(names[0]));
}

std::uint64_t number_of(const std::string& name) {
  return static_cast<std::uint64_t>(parse_integer(name.substr(name.rfind('_') + 1)).value_or(0));
}

}  // namespace framewire::hdf5
