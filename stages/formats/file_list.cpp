#include "stages/formats/file_list.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/text.h"
#include "stages/formats/file_format.h"
#include "stages/formats/input_file.h"
#include "stages/formats/recording_status.h"
#include "stages/formats/sigmf.h"
#include "stages/formats/stamp_list.h"
#include "stages/formats/tiff.h"

namespace framewire {
namespace {

namespace fs = std::filesystem;

/// What ends a name sorts before anything that makes it longer.
int rank_of_first(std::string_view text) {
  const auto at = [&](std::size_t index) { return static_cast<unsigned char>(text[index]); };
  if (at(0) == '/') return -3;
  if (at(0) != '.' || text.size() == 1 || std::isalpha(at(1)) == 0) return std::tolower(at(0));
  return text.find_first_of("./", 1) == std::string_view::npos ? -2 : -1;
}

/// Removes the first character of `text`, or all the digits that it begins with, and returns what sorts so.
std::tuple<int, std::size_t, std::string_view> take_token(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  const int first = rank_of_first(text);
  text.remove_prefix(std::max<std::size_t>(digits.size(), 1));
  if (digits.empty()) return {first, 0, {}};
  const std::string_view number = digits.substr(std::min(digits.find_first_not_of('0'), digits.size()));
  return {'0', number.size(), number};
}

/// Hidden files match only if asked for, and an extension matches in any case.
bool name_matches(const fs::path& pattern, const fs::path& name) {
  const auto lowered = [](const fs::path& path) { return path.stem().string() + extension_of(path); };
  return ::fnmatch(pattern.c_str(), name.c_str(), FNM_PERIOD) == 0 ||
         ::fnmatch(lowered(pattern).c_str(), lowered(name).c_str(), FNM_PERIOD) == 0;
}

void add_matches(const fs::path& folder, const fs::path& pattern, std::vector<fs::path>& found) {
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    const fs::path name = entry->path().filename();
    if (name_matches(pattern, name)) found.push_back(folder / name);
  }
  // To pass over a folder would be to leave frames out unnoticed.
  if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory)
    throw_bad_file(folder, "cannot be listed: " + errno_text(error.value()));
}

/// A name that exists is taken as it is, since a config's folder may well have brackets in it.
std::vector<fs::path> expand_glob(const fs::path& glob) {
  std::vector<fs::path> found{{}};
  for (const fs::path& name : glob) {
    std::vector<fs::path> deeper;
    for (const fs::path& folder : found) {
      if (std::error_code error; fs::exists(fs::symlink_status(folder / name, error))) {
        deeper.push_back(folder / name);
      } else if (has_wildcards(name.native())) {
        add_matches(folder, name, deeper);
      }
    }
    found = std::move(deeper);
  }
  return found;
}

bool is_replacement(const fs::path& path) {
  const std::string mark = path.stem().extension();
  return mark.starts_with(kUnfinishedMark) && mark.size() == kUnfinishedMark.size() + kUnfinishedTagLength;
}

/// Leaves out folders, the files that only go with another, and replacements unless `glob` asks for them.
void keep_recordings(std::vector<fs::path>& paths, const fs::path& glob) {
  const bool wants_replacements = glob.filename().native().find("unfinished") != std::string::npos;
  std::set<fs::path> sigmf_recordings;
  std::erase_if(paths, [&](const fs::path& path) {
    if (std::error_code error; fs::is_directory(path, error) || path.native().ends_with(kStampsSuffix) ||
                               path.native().ends_with(kGapsSuffix) ||
                               path.native().ends_with(kStatusSuffix) ||
                               (is_replacement(path) && !wants_replacements))
      return true;
    return format_of_extension(extension_of(path)) == FileFormat::sigmf &&
           !sigmf_recordings.insert(sigmf_meta_path(path)).second;
  });
}

/// TIFFs may have a few other images beside them, such as masks.
void keep_images(std::vector<fs::path>& paths, const fs::path& folder) {
  std::map<FileFormat, std::size_t> counts;
  for (const fs::path& file : paths) ++counts[format_named_by(file)];
  const std::size_t tiff = counts[FileFormat::tiff];
  const std::size_t cbf = counts[FileFormat::cbf];
  const std::size_t edf = counts[FileFormat::edf];
  FileFormat kept = FileFormat::tiff;
  if (tiff <= cbf + edf && cbf + edf > 0) {
    if (tiff > 0 || (cbf > 0 && edf > 0)) {
      throw_bad_file(folder, fmt::format("is a folder with {} TIFF, {} CBF and {} EDF files; choose with a "
                                         "glob, such as *.{}",
                                         tiff, cbf, edf, cbf > edf ? "cbf" : "edf"));
    }
    kept = cbf > 0 ? FileFormat::cbf : FileFormat::edf;
  }
  std::erase_if(paths, [&](const fs::path& file) { return format_named_by(file) != kept; });
}

void keep_one_of_each_set(std::vector<fs::path>& paths) {
  // For each file of a set, the file that stands for it.
  std::map<fs::path, fs::path> heads;
  for (const fs::path& file : paths) {
    if (format_named_by(file) != FileFormat::tiff || heads.contains(file.lexically_normal())) continue;
    const std::vector<fs::path> set = tiff_files(file);
    if (set.size() == 1) continue;
    for (const fs::path& member : set) heads[member.lexically_normal()] = file;
  }
  if (heads.empty()) return;
  std::erase_if(paths, [&](const fs::path& file) {
    const auto head = heads.find(file.lexically_normal());
    return head != heads.end() && head->second != file;
  });
}

}  // namespace

bool has_wildcards(std::string_view text) { return text.find_first_of("*?[") != std::string_view::npos; }

bool naturally_before(std::string_view one, std::string_view other) {
  std::string_view left = one;
  std::string_view right = other;
  while (!left.empty() && !right.empty()) {
    if (const auto order = take_token(left) <=> take_token(right); std::is_neq(order))
      return std::is_lt(order);
  }
  return left.empty() && right.empty() ? one < other : left.empty();
}

std::vector<fs::path> files_named_by(const fs::path& path, bool ome_sets) {
  std::error_code error;
  const bool is_folder = fs::is_directory(path, error);
  if (!is_folder && (fs::exists(path, error) || !has_wildcards(path.native()))) return {path};
  std::vector<fs::path> paths = expand_glob(is_folder ? path / "*" : path);
  std::ranges::sort(paths, naturally_before,
                    [](const fs::path& file) -> std::string_view { return file.native(); });
  keep_recordings(paths, path);
  if (is_folder) keep_images(paths, path);
  if (ome_sets) keep_one_of_each_set(paths);
  if (!paths.empty()) return paths;
  throw_bad_file(path,
                 is_folder
                     ? "is a folder with no TIFF, CBF or EDF files; name a file in it, or a glob such as *.h5"
                     : "does not exist, and as a glob matches no file; a path in a config starts "
                       "from the config's folder");
}

}  // namespace framewire
