#include "stages/formats/nexus/tree.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/hdf5/writing.h"

namespace framewire::nexus {
namespace {

using hdf5::checked;
using hdf5::owned;

constexpr std::size_t kMostValues = 4096;
/// The oldest form of the format keeps an attribute in its object's header, which has 64 KiB for it.
constexpr std::size_t kMostAttributeValues = 64;
constexpr std::size_t kLongestItemText = 4096;
constexpr std::size_t kLongestItemName = 512;

using ReadAs = std::function<void(hid_t type, void* to)>;

template <class Number>
Value read_numbers_as(hid_t type, std::size_t count, const ReadAs& read) {
  std::vector<Number> numbers(count);
  read(type, numbers.data());
  return numbers;
}

Value read_texts(const Id& type, std::size_t count, const ReadAs& read) {
  Value texts = Value::array();
  if (checked(H5Tis_variable_str(type.get())) != 0) {
    std::vector<char*> pointers(count);
    read(type.get(), static_cast<void*>(pointers.data()));
    for (char* text : pointers) {
      texts.push_back(text != nullptr ? text : "");
      H5free_memory(text);
    }
    return texts;
  }
  const std::size_t each = H5Tget_size(type.get());
  if (each > kLongestItemText) return texts;
  std::string all(count * each, '\0');
  read(type.get(), all.data());
  for (std::size_t i = 0; i < count; ++i)
    texts.push_back(all.substr(i * each, ::strnlen(&all[i * each], each)));
  return texts;
}

bool is_storable(const Value& value, std::size_t most) {
  const auto is_text = [](const Value& one) {
    return one.is_string() && one.get_ref<const std::string&>().size() <= kLongestItemText;
  };
  const auto is_number = [](const Value& one) { return one.is_number() || one.is_null(); };
  if (!value.is_array()) return is_text(value) || is_number(value);
  return !value.empty() && value.size() <= most &&
         (std::ranges::all_of(value, is_text) || std::ranges::all_of(value, is_number));
}

std::optional<Value> read_value(const Id& type, const Id& space, std::size_t most, const ReadAs& read) {
  const hssize_t points = H5Sget_simple_extent_npoints(space.get());
  if (points <= 0 || std::cmp_greater(points, most)) return std::nullopt;
  const auto count = static_cast<std::size_t>(points);
  const H5T_class_t kind = H5Tget_class(type.get());
  Value list = Value::array();
  if (kind == H5T_STRING) list = read_texts(type, count, read);
  if (kind == H5T_FLOAT) list = read_numbers_as<double>(H5T_NATIVE_DOUBLE, count, read);
  if (kind == H5T_INTEGER) {
    list = H5Tget_sign(type.get()) == H5T_SGN_NONE
               ? read_numbers_as<std::uint64_t>(H5T_NATIVE_UINT64, count, read)
               : read_numbers_as<std::int64_t>(H5T_NATIVE_INT64, count, read);
  }
  // As h5py writes booleans.
  if (kind == H5T_ENUM && H5Tget_size(type.get()) == 1)
    list = read_numbers_as<std::int8_t>(type.get(), count, read);
  if (!is_storable(list, most)) return std::nullopt;
  return std::optional<Value>(std::in_place,
                              H5Sget_simple_extent_ndims(space.get()) == 0 ? list.front() : list);
}

herr_t add_attribute_name(hid_t /*object*/, const char* name, const H5A_info_t* /*info*/, void* names) {
  static_cast<std::vector<std::string>*>(names)->emplace_back(name);
  return 0;
}

using WriteAs = std::function<void(hid_t type, const Id& space, const void* from)>;

void write_value(const Value& value, const Shape& shape, const WriteAs& write) {
  const Value list = value.is_array() ? value : Value::array({value});
  const Id space =
      !value.is_array() ? hdf5::scalar_space() : hdf5::make_space(shape.empty() ? Shape{list.size()} : shape);
  if (list.front().is_string()) {
    std::vector<const char*> texts;
    for (const Value& text : list) texts.push_back(text.get_ref<const std::string&>().c_str());
    return write(hdf5::text_type().get(), space, static_cast<const void*>(texts.data()));
  }
  if (std::ranges::all_of(list, [](const Value& one) { return one.is_number_integer(); })) {
    const bool is_huge = std::ranges::any_of(
        list, [](const Value& one) { return one.is_number_unsigned() && one.get<std::int64_t>() < 0; });
    return write(is_huge ? H5T_NATIVE_UINT64 : H5T_NATIVE_INT64, space,
                 list.get<std::vector<std::int64_t>>().data());
  }
  std::vector<double> numbers;
  for (const Value& number : list) numbers.push_back(number.is_null() ? NAN : number.get<double>());
  write(H5T_NATIVE_DOUBLE, space, numbers.data());
}

bool is_storable_name(const std::string& name) {
  return !name.empty() && name != "." && name.size() <= kLongestItemName &&
         name.find('\0') == std::string::npos;
}

std::optional<Item> item_from_json(const Value& json) {
  if (!json.is_object()) return std::nullopt;
  Item item;
  if (const auto value = json.find("value"); value != json.end()) {
    if (!is_storable(*value, kMostValues)) return std::nullopt;
    item.value = *value;
  }
  if (const auto shape = json.find("shape"); shape != json.end()) {
    shape->get_to(item.shape);
    if (!item.value || item.shape.size() > H5S_MAX_RANK || element_count(item.shape) != item.value->size())
      return std::nullopt;
  }
  const auto attributes = json.find("attributes");
  if (attributes == json.end() || !attributes->is_object()) return item;
  for (const auto& [name, value] : attributes->items()) {
    if (is_storable_name(name) && is_storable(value, kMostAttributeValues)) item.attributes[name] = value;
  }
  return item;
}

}  // namespace

std::optional<Item> read_item(const Id& object) {
  Item item;
  if (is_dataset(object)) {
    item.value = read_value(owned(H5Dget_type(object.get())), owned(H5Dget_space(object.get())), kMostValues,
                            [&](hid_t type, void* to) { read_whole(object, type, to); });
    if (!item.value) return std::nullopt;
    if (Shape shape = hdf5::shape_of(object.get()); shape.size() > 1) item.shape = std::move(shape);
  } else if (!is_group(object)) {
    return std::nullopt;
  }
  std::vector<std::string> names;
  checked(H5Aiterate2(object.get(), H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, add_attribute_name, &names));
  for (const std::string& name : names) {
    const Id attribute = owned(H5Aopen(object.get(), name.c_str(), H5P_DEFAULT));
    const auto value = read_value(owned(H5Aget_type(attribute.get())), owned(H5Aget_space(attribute.get())),
                                  kMostAttributeValues,
                                  [&](hid_t type, void* to) { checked(H5Aread(attribute.get(), type, to)); });
    if (value) item.attributes[name] = *value;
  }
  return item;
}

void write_attributes(const Id& object, const std::map<std::string, Value>& attributes) {
  for (const auto& attribute : attributes) {
    write_value(attribute.second, {}, [&](hid_t type, const Id& space, const void* from) {
      hdf5::set_attribute(object, attribute.first.c_str(), type, space, from);
    });
  }
}

void write_tree(const Id& entry, const Tree& tree) {
  std::set<std::string> groups;
  for (const auto& [name, item] : tree) {
    const std::size_t slash = name.rfind('/');
    if (slash != std::string::npos && !groups.contains(name.substr(0, slash))) continue;
    const char* path = name.c_str();
    Id object;
    if (item.value) {
      write_value(*item.value, item.shape, [&](hid_t type, const Id& space, const void* from) {
        object =
            owned(H5Dcreate2(entry.get(), path, type, space.get(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
        checked(H5Dwrite(object.get(), type, H5S_ALL, H5S_ALL, H5P_DEFAULT, from));
      });
    } else {
      object = owned(H5Gcreate2(entry.get(), path, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
      groups.insert(name);
    }
    write_attributes(object, item.attributes);
  }
}

void erase_branch(Tree& tree, const std::string& name) {
  std::erase_if(
      tree, [&](const auto& entry) { return entry.first == name || entry.first.starts_with(name + "/"); });
}

std::string to_text(const Tree& tree) {
  Value all = Value::object();
  for (const auto& [name, item] : tree) {
    Value& json = all[name] = Value::object();
    if (item.value) json["value"] = *item.value;
    if (!item.shape.empty()) json["shape"] = item.shape;
    if (!item.attributes.empty()) json["attributes"] = item.attributes;
  }
  return all.dump(-1, ' ', false, Value::error_handler_t::replace);
}

Tree tree_from_text(std::string_view text) try {
  if (text.empty() || text.size() > kMiB) return {};
  const Value all = Value::parse(text);
  if (!all.is_object()) return {};
  Tree tree;
  for (const auto& [name, json] : all.items()) {
    if (!is_storable_name(name) || name.ends_with('/') ||
        !std::ranges::all_of(split(name, '/'), is_storable_name))
      continue;
    if (auto item = item_from_json(json)) tree[name] = std::move(*item);
  }
  return tree;
} catch (const Value::exception&) {
  return {};
}

}  // namespace framewire::nexus
