#include "apps/sample_jobs/files.h"

#include <fmt/core.h>

#include <cstdlib>

#include "pipeline/base/core/error.h"
#include "stages/formats/output_file.h"

namespace framewire {

namespace fs = std::filesystem;

TemporaryFolder::TemporaryFolder(const fs::path& parent) {
  std::string pattern = parent / "framewire-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) throw_errno("cannot create a folder in " + parent.string());
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void write_text_file(const fs::path& path, std::string_view text) {
  // Opening it anew would truncate a log that it is appended to.
  if (path == "/dev/stdout") return fmt::print("{}", text);
  // Renaming onto a link or a device would replace that and not write to it.
  const fs::file_status status = fs::symlink_status(path);
  const bool in_place = fs::exists(status) && !fs::is_regular_file(status);
  OutputFile file(in_place ? path : fs::path(fmt::format("{}.{}.tmp", path.string(), ::getpid())), true);
  try {
    file.append(text);
    file.flush();
  } catch (const RunError&) {
    if (!in_place) file.close();
    throw;
  }
  file.checkpoint();
  file.close();
  if (!in_place) fs::rename(file.path(), path);
}

}  // namespace framewire
