#include "stages/formats/sigmf_archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"
#include "stages/formats/signature.h"

namespace framewire {
namespace {

bool is_metadata_member(const SigmfArchive::Member& member) {
  return extension_of(member.name) == ".sigmf-meta";
}

}  // namespace

SigmfArchive::SigmfArchive(std::filesystem::path path) : path_(std::move(path)) {
  const InputFile file(path_);
  list_members();
  if (members_.empty() && signature_of_file(path_).value_or(FileSignature()).is_compressed) {
    throw_bad_file(
        path_,
        "is compressed, so its samples cannot be read in place; unpack it with tar -xf or unzip, and name "
        "the .sigmf-meta");
  }
  const auto first = std::ranges::find_if(members_, is_metadata_member);
  if (first == members_.end()) {
    throw_bad_file(
        path_,
        damage_.empty()
            ? "has no .sigmf-meta in it, so it is no SigMF archive"
            : fmt::format("is truncated, or is not a tar file (libarchive: {}); copy it again", damage_));
  }
  if (const auto second = std::find_if(first + 1, members_.end(), is_metadata_member);
      second != members_.end()) {
    throw_bad_file(
        path_,
        fmt::format("holds several recordings, such as '{}' and '{}'; unpack it with tar -xf, and name "
                    "one .sigmf-meta or a glob of them",
                    printable(first->name), printable(second->name)));
  }
  metadata_ = static_cast<std::size_t>(first - members_.begin());
  check_is_in_place(*first);
  file.require(first->bytes.first, first->bytes.count);
}

void SigmfArchive::list_members() {
  constexpr std::size_t kMostMembers = 4096;
  const std::unique_ptr<archive, decltype(&archive_read_free)> tar(archive_read_new(), archive_read_free);
  if (!tar) throw std::bad_alloc();
  archive_read_support_format_tar(tar.get());
  int result = archive_read_open_filename(tar.get(), path_.c_str(), 16 * kKiB);
  archive_entry* entry = nullptr;
  // It warns of a name that is not in the locale's encoding, and gives its bytes.
  while (result == ARCHIVE_OK || result == ARCHIVE_WARN) {
    const char* name = entry != nullptr ? archive_entry_pathname(entry) : nullptr;
    // macOS adds a hidden twin of each file.
    if (name != nullptr && archive_entry_filetype(entry) == AE_IFREG &&
        !std::filesystem::path(name).filename().native().starts_with("._")) {
      if (members_.size() == kMostMembers)
        throw_bad_file(path_,
                       fmt::format("holds over {} files; unpack it with tar -xf, and name one .sigmf-meta",
                                   kMostMembers));
      members_.push_back({name,
                          {static_cast<std::uint64_t>(archive_filter_bytes(tar.get(), 0)),
                           static_cast<std::uint64_t>(archive_entry_size(entry))},
                          archive_entry_sparse_count(entry) > 0});
    }
    result = archive_read_next_header(tar.get(), &entry);
  }
  const char* reason = archive_error_string(tar.get());
  if (result != ARCHIVE_EOF) damage_ = reason != nullptr ? printable(reason) : "no reason";
}

void SigmfArchive::check_is_in_place(const Member& member) const {
  if (member.is_sparse) {
    throw_bad_file(
        path_, fmt::format("holds '{}' as a sparse file; unpack it with tar -xf, and name the .sigmf-meta",
                           printable(member.name)));
  }
}

const SigmfArchive::Member* SigmfArchive::find(const std::filesystem::path& name) const {
  const std::string wanted =
      lowercase(std::filesystem::path(metadata().name).replace_filename(name).native());
  // Of a file that was added twice, the later counts.
  const auto member = std::ranges::find_if(members_.rbegin(), members_.rend(),
                                           [&](const Member& one) { return lowercase(one.name) == wanted; });
  return member == members_.rend() ? nullptr : &*member;
}

const SigmfArchive::Member& SigmfArchive::beside_metadata(const std::filesystem::path& name) const {
  const Member* member = find(name);
  if (member == nullptr) {
    throw_bad_file(path_, fmt::format("lacks its samples, '{}'; {}", printable(name.native()),
                                      damage_.empty() ? "pack the two files together"
                                                      : "it is truncated, so copy it again"));
  }
  check_is_in_place(*member);
  return *member;
}

}  // namespace framewire
