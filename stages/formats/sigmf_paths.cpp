// Where the files of a SigMF recording are.
#include "pipeline/base/core/limits.h"
#include "stages/formats/recording_links.h"
#include "stages/formats/sigmf.h"
#include "stages/formats/sigmf_metadata.h"

namespace framewire {
namespace {

namespace fs = std::filesystem;

/// The other file of a pair: in the case of the one that is named, unless only the other case exists.
fs::path partner_of(const fs::path& path, const std::string& lower, const std::string& upper) {
  if (extension_of(path) == lower) return path;
  const bool is_lower = path.extension() == extension_of(path);
  auto alike = fs::path(path).replace_extension(is_lower ? lower : upper);
  auto unlike = fs::path(path).replace_extension(is_lower ? upper : lower);
  std::error_code error;
  return !exists(alike, error) && exists(unlike, error) ? unlike : alike;
}

/// Follows links as far as the first name that has both files.
std::pair<fs::path, fs::path> find_sigmf_pair(const fs::path& path) {
  std::pair<fs::path, fs::path> pair;
  for (const fs::path& name : link_chain(path)) {
    if (extension_of(name) != extension_of(path)) continue;
    pair = sigmf_pair_named(name);
    if (std::error_code error;
        exists(symlink_status(pair.first, error)) && exists(symlink_status(pair.second, error)))
      break;
  }
  return pair;
}

/// Far quicker than to parse it.
bool mentions_dataset(const InputFile& metadata) {
  constexpr std::string_view kField = "core:dataset";
  for (std::uint64_t at = 0; at < metadata.size(); at += kMiB) {
    if (metadata.text(at, kMiB + kField.size()).find(kField) != std::string::npos) return true;
  }
  return false;
}

}  // namespace

std::pair<fs::path, fs::path> sigmf_pair_named(const fs::path& path) {
  return {partner_of(path, ".sigmf-meta", ".SIGMF-META"), partner_of(path, ".sigmf-data", ".SIGMF-DATA")};
}

fs::path sigmf_meta_path(const fs::path& path) {
  return extension_of(path) == ".sigmf-meta" ? path : find_sigmf_pair(path).first;
}

fs::path sigmf_data_path(const fs::path& path) {
  return extension_of(path) == ".sigmf-data" ? path : find_sigmf_pair(path).second;
}

std::vector<fs::path> sigmf_files(const fs::path& path) {
  if (is_sigmf_archive(path)) return {path};
  const fs::path meta = sigmf_meta_path(path);
  return {meta,
          mentions_dataset(InputFile(meta)) ? SigmfMetadata::load(meta).data_path : sigmf_data_path(meta)};
}

}  // namespace framewire
