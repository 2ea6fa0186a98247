#include "stages/sources/camera/aravis/features.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "pipeline/base/core/text.h"

namespace framewire::camera {
namespace {

constexpr const char* kListThem = "'arv-tool-0.8 features' lists them";

ArvGcNode* node_of(ArvCamera* camera, const std::string& name) {
  return aravis().arv_device_get_feature(aravis().arv_camera_get_device(camera), name.c_str());
}

bool is_a(void* object, GType (*type)()) {
  return object != nullptr &&
         aravis().g_type_check_instance_is_a(static_cast<GTypeInstance*>(object), type()) != FALSE;
}

/// Gathers `name`, and all that is below it if it is a category.
void gather_names(ArvCamera* camera, const std::string& name, std::set<std::string>& names) {
  ArvGcNode* node = node_of(camera, name);
  if (!names.insert(name).second || !is_a(node, aravis().arv_gc_category_get_type)) return;
  for (const GSList* member = aravis().arv_gc_category_get_features(reinterpret_cast<ArvGcCategory*>(node));
       member != nullptr; member = member->next) {
    gather_names(camera, text_of(static_cast<const char*>(member->data)), names);
  }
}

[[noreturn]] void throw_unknown_feature(ArvCamera* camera, const std::string& name) {
  std::set<std::string> names;
  gather_names(camera, "Root", names);
  const std::string hint = suggestion(name, {names.begin(), names.end()});
  // A camera has hundreds, too many to list here.
  throw InputError(fmt::format("the camera has no feature '{}'; {}", printable(name),
                               hint.ends_with('?') ? hint : kListThem));
}

[[noreturn]] void throw_wrong_value(const Feature& feature, const std::string& wanted) {
  throw InputError(fmt::format("{} takes {}, not '{}'", feature.name, wanted, printable(feature.value)));
}

/// Words a refusal that the camera's description did not foretell.
template <class Function, class... Value>
void write_feature(Function function, ArvCamera* camera, const Feature& feature, Value... value) try {
  checked(function, camera, feature.name.c_str(), value...);
} catch (const InputError& error) {
  throw InputError(fmt::format("the camera refuses {}: {} ({}); another feature may have to be set first",
                               feature.name, printable(feature.value), error.what()));
}

void set_enumeration(ArvCamera* camera, const Feature& feature) {
  guint count = 0;
  const std::unique_ptr<const char*, void (*)(void*)> entries(
      checked(aravis().arv_camera_dup_available_enumerations_as_strings, camera, feature.name.c_str(),
              &count),
      aravis().g_free);
  std::vector<std::string> choices(count);
  std::transform(entries.get(), entries.get() + count, choices.begin(), text_of);
  std::ranges::sort(choices);
  if (!std::ranges::binary_search(choices, feature.value))
    throw_wrong_value(feature, "one of " + join(choices, ", "));
  write_feature(aravis().arv_camera_set_string, camera, feature, feature.value.c_str());
}

void set_integer(ArvCamera* camera, const Feature& feature) {
  gint64 lowest = 0;
  gint64 highest = 0;
  checked(aravis().arv_camera_get_integer_bounds, camera, feature.name.c_str(), &lowest, &highest);
  const gint64 step = checked(aravis().arv_camera_get_integer_increment, camera, feature.name.c_str());
  const auto value = parse_integer(feature.value);
  const auto above_lowest =
      static_cast<std::uint64_t>(value.value_or(0)) - static_cast<std::uint64_t>(lowest);
  if (!value || *value < lowest || *value > highest || (step > 1 && above_lowest % step != 0)) {
    throw_wrong_value(feature, fmt::format("a whole number from {} to {}{}", lowest, highest,
                                           step > 1 ? fmt::format(" in steps of {}", step) : ""));
  }
  write_feature(aravis().arv_camera_set_integer, camera, feature, *value);
}

void set_float(ArvCamera* camera, const Feature& feature) {
  const auto value = parse_number(feature.value);
  if (!value) throw_wrong_value(feature, "a number");
  double lowest = 0;
  double highest = 0;
  checked(aravis().arv_camera_get_float_bounds, camera, feature.name.c_str(), &lowest, &highest);
  require_within(feature.name, *value, lowest, highest);
  write_feature(aravis().arv_camera_set_float, camera, feature, *value);
}

void set_boolean(ArvCamera* camera, const Feature& feature) {
  const std::string word = lowercase(feature.value);
  if (word != "true" && word != "false") throw_wrong_value(feature, "true or false");
  write_feature(aravis().arv_camera_set_boolean, camera, feature, word == "true" ? TRUE : FALSE);
}

void execute_command(ArvCamera* camera, const Feature& feature) {
  if (feature.value != "execute") throw_wrong_value(feature, "the word 'execute', as it is a command");
  write_feature(aravis().arv_camera_execute_command, camera, feature);
}

void require_writable(ArvCamera* camera, const std::string& name) {
  if (!has_feature(camera, name))
    throw InputError(fmt::format("{} is not available now; set the feature that enables it first", name));
  if (aravis().arv_device_get_feature_access_mode(aravis().arv_camera_get_device(camera), name.c_str()) ==
      ARV_GC_ACCESS_MODE_RO)
    throw InputError(
        fmt::format("{} can only be read; remove it, or set the feature that frees it first", name));
}

}  // namespace

void set_feature(ArvCamera* camera, const Feature& feature) {
  ArvGcNode* node = node_of(camera, feature.name);
  if (node == nullptr) throw_unknown_feature(camera, feature.name);
  const auto set_text = [](ArvCamera* target, const Feature& text) {
    write_feature(aravis().arv_camera_set_string, target, text, text.value.c_str());
  };
  using Setter = void (*)(ArvCamera*, const Feature&);
  // An enumeration is an integer and a string too, so it comes first.
  for (const auto& [type, set] : std::initializer_list<std::pair<GType (*)(), Setter>>{
           {aravis().arv_gc_enumeration_get_type, set_enumeration},
           {aravis().arv_gc_command_get_type, execute_command},
           {aravis().arv_gc_boolean_get_type, set_boolean},
           {aravis().arv_gc_float_get_type, set_float},
           {aravis().arv_gc_integer_get_type, set_integer},
           {aravis().arv_gc_string_get_type, set_text}}) {
    if (!is_a(node, type)) continue;
    require_writable(camera, feature.name);
    return set(camera, feature);
  }
  throw InputError(fmt::format("{} holds no value; name a feature that does: {}", feature.name, kListThem));
}

bool has_feature(ArvCamera* camera, const std::string& name) {
  return checked(aravis().arv_camera_is_feature_available, camera, name.c_str()) != FALSE;
}

void require_within(const std::string& what, double value, double lowest, double highest) {
  if (value >= lowest && value <= highest) return;
  throw InputError(fmt::format("{} takes a number from {} to {}, not {}", what, lowest, highest, value));
}

}  // namespace framewire::camera
