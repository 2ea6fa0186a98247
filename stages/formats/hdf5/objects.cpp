#include "stages/formats/hdf5/objects.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"
#include "stages/formats/file_list.h"
#include "stages/formats/hdf5/links.h"

namespace framewire::hdf5 {
namespace {

herr_t add_member(hid_t /*group*/, const char* name, const H5L_info_t* /*link*/, void* names) {
  static_cast<std::vector<std::string>*>(names)->emplace_back(name);
  return 0;
}

/// `read` puts the value in the memory that it is given.
template <class Read>
std::string string_value(hid_t type, Read read) {
  if (checked(H5Tis_variable_str(type)) == 0) {
    std::string text(H5Tget_size(type), '\0');
    checked(read(text.data()));
    return text.substr(0, text.find('\0'));
  }
  char* text = nullptr;
  checked(read(static_cast<void*>(&text)));
  const std::unique_ptr<char, decltype(&H5free_memory)> owner(text, H5free_memory);
  return text != nullptr ? text : "";
}

}  // namespace

std::string name_in(const std::string& group, const std::string& member) {
  if (member.starts_with('/')) return member;
  return group + (group.ends_with('/') ? "" : "/") + member;
}

std::string group_of(const std::string& name) {
  return name.substr(0, std::max<std::size_t>(name.rfind('/'), 1));
}

std::string member_of(const std::string& name) { return name.substr(name.rfind('/') + 1); }

Id find_object(hid_t file, const std::string& name, std::vector<std::filesystem::path>* files) {
  Id object = owned(H5Oopen(file, "/", H5P_DEFAULT));
  std::string reached = "/";
  for (const std::string& member : split(name, '/')) {
    if (member.empty() || member == ".") continue;
    if (!is_group(object) || checked(H5Lexists(object.get(), member.c_str(), H5P_DEFAULT)) == 0) return {};
    reached = name_in(reached, member);
    object = follow_link(object.get(), reached, files);
    if (files != nullptr) files->push_back(file_of(object.get()));
  }
  return object;
}

Id find_if_readable(hid_t file, const std::string& name) try {
  return find_object(file, name);
} catch (const InUse&) {
  if (!is_opened_for_swmr(file)) throw;
  return {};
} catch (const InputError&) {
  return {};
}

bool is_group(const Id& object) { return object && H5Iget_type(object.get()) == H5I_GROUP; }

bool is_virtual(hid_t dataset) {
  return H5Pget_layout(owned(H5Dget_create_plist(dataset)).get()) == H5D_VIRTUAL;
}

bool is_same_object(const Id& one, const Id& other) {
  std::error_code error;
  return one && other && address_of(one.get()) == address_of(other.get()) &&
         equivalent(file_of(one.get()), file_of(other.get()), error);
}

bool is_dataset(const Id& object) { return object && H5Iget_type(object.get()) == H5I_DATASET; }

std::vector<std::string> members_of(hid_t group) {
  std::vector<std::string> names;
  if (H5Iget_type(group) == H5I_GROUP)
    checked(H5Literate(group, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, add_member, &names));
  std::ranges::sort(names, naturally_before);
  return names;
}

std::optional<std::string> attribute_text(hid_t object, const char* name) {
  const htri_t exists = H5Aexists(object, name);
  if (exists < 0) {
    const std::string reason = last_error();
    throw_unreadable(object, address_of(object), name_of_object(object), reason);
  }
  if (exists == 0) return std::nullopt;
  const Id attribute = owned(H5Aopen(object, name, H5P_DEFAULT));
  const Id type = owned(H5Aget_type(attribute.get()));
  if (H5Sget_simple_extent_npoints(owned(H5Aget_space(attribute.get())).get()) != 1) return std::nullopt;
  if (H5Tget_class(type.get()) == H5T_STRING)
    return std::string(trimmed(
        string_value(type.get(), [&](void* to) { return H5Aread(attribute.get(), type.get(), to); })));
  if (H5Tget_class(type.get()) != H5T_INTEGER) return std::nullopt;
  std::int64_t number = 0;
  checked(H5Aread(attribute.get(), H5T_NATIVE_INT64, &number));
  return std::to_string(number);
}

std::string dataset_text(hid_t dataset) {
  const Id type = owned(H5Dget_type(dataset));
  if (H5Tget_class(type.get()) != H5T_STRING || H5Tget_size(type.get()) > kMaxConfigBytes ||
      H5Sget_simple_extent_npoints(owned(H5Dget_space(dataset)).get()) != 1)
    return {};
  return string_value(
      type.get(), [&](void* to) { return H5Dread(dataset, type.get(), H5S_ALL, H5S_ALL, H5P_DEFAULT, to); });
}

std::optional<double> dataset_number(hid_t dataset) {
  const H5T_class_t kind = H5Tget_class(owned(H5Dget_type(dataset)).get());
  if ((kind != H5T_INTEGER && kind != H5T_FLOAT) ||
      H5Sget_simple_extent_npoints(owned(H5Dget_space(dataset)).get()) != 1)
    return std::nullopt;
  double number = 0;
  checked(H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, &number));
  return std::isfinite(number) ? std::optional(number) : std::nullopt;
}

std::uint64_t address_of(hid_t object) {
  H5O_info_t info{};
  checked(H5Oget_info2(object, &info, H5O_INFO_BASIC));
  return info.addr;
}

}  // namespace framewire::hdf5
