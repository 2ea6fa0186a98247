#include "stages/formats/recording_links.h"

#include <ranges>

#include "stages/formats/file_format.h"
#include "stages/formats/recording_status.h"
#include "stages/formats/sigmf.h"
#include "stages/formats/stamp_list.h"

namespace framewire {
namespace {

namespace fs = std::filesystem;

bool lead_to_one_file(const fs::path& one, const fs::path& other) {
  std::error_code error;
  return weakly_canonical(absolute(link_chain(one).back()), error) ==
         weakly_canonical(absolute(link_chain(other).back()), error);
}

/// A store that names files by their hashes gives no such name, nor does a link to half of a SigMF pair.
bool name_one_recording(const fs::path& link, const fs::path& target) {
  const FileFormat format = format_of_extension(extension_of(link));
  if (format != format_of_extension(extension_of(target))) return false;
  return format != FileFormat::sigmf || (lead_to_one_file(sigmf_meta_path(link), sigmf_meta_path(target)) &&
                                         lead_to_one_file(sigmf_data_path(link), sigmf_data_path(target)));
}

void remove_named_after(const fs::path& name) {
  for (const fs::path& beside : {status_path(name), ids_path(name), gaps_path(name)}) {
    if (std::error_code error; exists(symlink_status(beside, error))) fs::remove(beside);
  }
}

}  // namespace

std::vector<fs::path> link_chain(const fs::path& path) {
  constexpr std::size_t kMostLinks = 40;
  std::vector chain{path};
  for (std::error_code error; chain.size() <= kMostLinks;) {
    const fs::path target = read_symlink(chain.back(), error);
    if (error) break;
    chain.push_back(chain.back().parent_path() / target);
  }
  return chain;
}

fs::path recorded_name(const fs::path& recording) {
  std::error_code error;
  std::vector<fs::path> names = link_chain(recording);
  if (names.size() == 1 || is_other(recording, error)) return recording;
  std::erase_if(names, [&](const fs::path& name) { return !name_one_recording(recording, name); });
  // A status knows its file, so one that is left from other frames is passed over.
  for (const fs::path& name : names | std::views::reverse) {
    if (read_status_file(name)) return name;
  }
  // Earlier releases wrote no status, put their list beside the link, and left any old one at the target.
  for (const fs::path& name : names) {
    if (exists(ids_path(name), error)) return name;
  }
  return names.back();
}

void remove_status_and_lists(const fs::path& file) {
  for (const fs::path& name : link_chain(file)) {
    remove_named_after(name);
    if (format_of_extension(extension_of(name)) != FileFormat::sigmf) continue;
    // It may have been recorded by either name.
    const auto [meta, data] = sigmf_pair_named(name);
    remove_named_after(name == meta ? data : meta);
  }
}

}  // namespace framewire
