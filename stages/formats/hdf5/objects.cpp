#include "stages/formats/hdf5/objects.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "pipeline/core/limits.h"
#include "pipeline/core/text.h"
#include "stages/formats/file_list.h"

namespace framewire::hdf5 {
namespace {

[[noreturn]] void throw_broken_link(hid_t group, const std::string& member, const std::string& name) {
  const std::string reason = last_error();
  H5L_info_t link{};
  checked(H5Lget_info(group, member.c_str(), &link, H5P_DEFAULT));
  if (link.type != H5L_TYPE_EXTERNAL && link.type != H5L_TYPE_SOFT)
    throw InputError(fmt::format("is damaged at '{}' (HDF5: {}); copy or export it again", name, reason));
  std::string value(link.u.val_size, '\0');
  checked(H5Lget_val(group, member.c_str(), value.data(), value.size(), H5P_DEFAULT));
  const char* file = nullptr;
  const char* object = value.c_str();
  if (link.type == H5L_TYPE_EXTERNAL)
    checked(H5Lunpack_elink_val(value.data(), value.size(), nullptr, &file, &object));
  throw InputError(
      fmt::format("links '{}' to '{}'{}, which is missing or cannot be opened; keep linked files together",
                  name, object, file != nullptr ? fmt::format(" in '{}'", file) : ""));
}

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

/// Whether the library has followed a link to another file only by finding one of that name in the working
/// folder.
bool leads_to_a_namesake(hid_t group, const std::string& member, hid_t found) {
  H5L_info_t link{};
  checked(H5Lget_info(group, member.c_str(), &link, H5P_DEFAULT));
  if (link.type != H5L_TYPE_EXTERNAL || std::getenv("HDF5_EXT_PREFIX") != nullptr) return false;
  std::string value(link.u.val_size, '\0');
  const char* file = nullptr;
  checked(H5Lget_val(group, member.c_str(), value.data(), value.size(), H5P_DEFAULT));
  checked(H5Lunpack_elink_val(value.data(), value.size(), nullptr, &file, nullptr));
  std::error_code error;
  return !locate_linked_file(file_of(group), file) &&
         equivalent(file_of(found), std::filesystem::path(file).filename(), error);
}

}  // namespace

std::string name_in(const std::string& group, const std::string& member) {
  if (member.starts_with('/')) return member;
  return group + (group.ends_with('/') ? "" : "/") + member;
}

Id find_object(hid_t file, const std::string& name, std::vector<std::filesystem::path>* files) {
  Id object = owned(H5Oopen(file, "/", H5P_DEFAULT));
  std::string reached = "/";
  for (const std::string& member : split(name, '/')) {
    if (member.empty() || member == ".") continue;
    if (H5Iget_type(object.get()) != H5I_GROUP ||
        checked(H5Lexists(object.get(), member.c_str(), H5P_DEFAULT)) == 0)
      return {};
    reached = name_in(reached, member);
    Id next(H5Oopen(object.get(), member.c_str(), H5P_DEFAULT));
    if (!next) {
      const Id access = dataset_access(true);
      next = Id(H5Dopen2(object.get(), member.c_str(), access.get()));
      if (!next) throw_broken_link(object.get(), member, reached);
    }
    if (leads_to_a_namesake(object.get(), member, next.get()))
      throw_broken_link(object.get(), member, reached);
    object = std::move(next);
    if (files != nullptr) files->push_back(file_of(object.get()));
  }
  return object;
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
  if (checked(H5Aexists(object, name)) == 0) return std::nullopt;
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

std::optional<std::filesystem::path> locate_linked_file(const std::filesystem::path& owner,
                                                        std::filesystem::path name,
                                                        std::vector<std::string> folders) {
  std::error_code error;
  if (name.is_absolute() && exists(name, error)) return name;
  if (name.is_absolute()) name = name.filename();
  folders.push_back(owner.parent_path());
  if (name.has_parent_path()) folders.emplace_back();
  folders.push_back(weakly_canonical(owner, error).parent_path());
  for (const std::filesystem::path folder : folders) {
    if (exists(folder / name, error)) return folder / name;
  }
  return std::nullopt;
}

std::uint64_t address_of(hid_t object) {
  H5O_info_t info{};
  checked(H5Oget_info2(object, &info, H5O_INFO_BASIC));
  return info.addr;
}

}  // namespace framewire::hdf5
