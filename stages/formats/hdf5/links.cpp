#include "stages/formats/hdf5/links.h"

#include <fmt/core.h>

#include <array>
#include <memory>

#include "stages/formats/hdf5/objects.h"
#include "stages/formats/input_file.h"

namespace framewire::hdf5 {
namespace {

struct LinkTarget {
  /// Empty for a link within the file.
  std::string file;
  std::string object;
};

H5L_info_t link_info(hid_t group, const std::string& member) {
  H5L_info_t link{};
  checked(H5Lget_info(group, member.c_str(), &link, H5P_DEFAULT));
  return link;
}

/// Of a soft or an external link.
LinkTarget target_of(hid_t group, const std::string& member, const H5L_info_t& link) {
  std::string value(link.u.val_size, '\0');
  checked(H5Lget_val(group, member.c_str(), value.data(), value.size(), H5P_DEFAULT));
  const char* file = "";
  const char* object = value.c_str();
  if (link.type == H5L_TYPE_EXTERNAL)
    checked(H5Lunpack_elink_val(value.data(), value.size(), nullptr, &file, &object));
  return {file, object};
}

/// Throws what is wrong with a link's target, unless that is missing.
void examine_target(hid_t group, const LinkTarget& target, std::vector<std::filesystem::path>* files) {
  // Links may lead in a circle.
  constexpr int kMostLinks = 4;
  thread_local int links = 0;
  if (links == kMostLinks) return;
  ++links;
  const std::unique_ptr<int, void (*)(int*)> counted(&links, [](int* count) { --*count; });
  if (target.file.empty()) {
    find_object(group, name_in(name_of_object(group), target.object), files);
  } else if (const auto path = locate_linked_file(file_of(group), target.file)) {
    if (files != nullptr) files->push_back(*path);
    const Id file = open_file(*path, is_opened_for_swmr(group) ? H5F_ACC_SWMR_READ : H5F_ACC_RDONLY);
    find_object(file.get(), target.object, files);
  }
}

[[noreturn]] void throw_broken_link(hid_t group, const std::string& name,
                                    std::vector<std::filesystem::path>* files) {
  const std::string reason = last_error();
  const H5L_info_t link = link_info(group, member_of(name));
  if (link.type != H5L_TYPE_EXTERNAL && link.type != H5L_TYPE_SOFT)
    throw_unreadable(group, link.u.address, name, reason);
  const LinkTarget target = target_of(group, member_of(name), link);
  const std::string lead = fmt::format("links '{}' to '{}'{}, ", name, target.object,
                                       target.file.empty() ? "" : fmt::format(" in '{}'", target.file));
  const std::string before_cause = lead + (target.file.empty() ? "and " : "which ");
  try {
    examine_target(group, target, files);
  } catch (const InUse& error) {
    throw InUse(before_cause + error.what());
  } catch (const InputError& error) {
    throw InputError(before_cause + error.what());
  }
  throw InputError(lead + "which is missing or cannot be opened; keep linked files together");
}

/// Whether the library has followed a link to another file only by finding one of that name in the working
/// folder.
bool leads_to_a_namesake(hid_t group, const std::string& member, hid_t found) {
  const H5L_info_t link = link_info(group, member);
  if (link.type != H5L_TYPE_EXTERNAL || std::getenv("HDF5_EXT_PREFIX") != nullptr) return false;
  const std::filesystem::path file = target_of(group, member, link).file;
  std::error_code error;
  return !locate_linked_file(file_of(group), file) && equivalent(file_of(found), file.filename(), error);
}

/// The library has tested such a header's checksum before it reads any of it.
bool has_checksum(hid_t neighbour, std::uint64_t address) {
  hsize_t base = 0;
  checked(H5Pget_userblock(owned(H5Fget_create_plist(owned(H5Iget_file_id(neighbour)).get())).get(), &base));
  std::array<char, 4> signature{};
  InputFile(file_of(neighbour)).read(base + address, std::as_writable_bytes(std::span(signature)));
  return std::string_view(signature.data(), signature.size()) == "OHDR";
}

}  // namespace

Id follow_link(hid_t group, const std::string& name, std::vector<std::filesystem::path>* files) {
  const std::string member = member_of(name);
  Id object(H5Oopen(group, member.c_str(), H5P_DEFAULT));
  if (!object) {
    const Id access = dataset_access(true);
    object = Id(H5Dopen2(group, member.c_str(), access.get()));
    // Closing anything would clear the library's error.
    if (!object) throw_broken_link(group, name, files);
  }
  if (leads_to_a_namesake(group, member, object.get())) throw_broken_link(group, name, files);
  return object;
}

void throw_unreadable(hid_t neighbour, std::uint64_t address, const std::string& name,
                      const std::string& reason) {
  const auto says = [&](const char* words) { return reason.find(words) != std::string::npos; };
  const bool is_type = says("bad version number for datatype");
  if (!says("bad version") || says("header") || !has_checksum(neighbour, address)) {
    throw InputError(fmt::format("is damaged at '{}' (HDF5: {}); copy or export it again{}", name, reason,
                                 is_type ? ". If it has HDF5 2.0's complex type, see docs/hdf5.md" : ""));
  }
  // h5repack keeps a type as it is.
  throw InputError(fmt::format(
      "has '{}' in a newer format than this build's libhdf5 {}.{}.{} can read, as HDF5 2.0 writes with "
      "libver=\"latest\"; save it with libver=(\"earliest\", \"v110\"), {}or build framewire with HDF5 2.0 "
      "as docs/hdf5.md says",
      name, H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE,
      is_type ? "" : "convert it with HDF5 2.0's 'h5repack --low=0 --high=2 -f GZIP=1 IN OUT', "));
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

}  // namespace framewire::hdf5
