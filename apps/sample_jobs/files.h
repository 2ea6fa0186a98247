#pragma once

#include <filesystem>
#include <string_view>

namespace framewire {

/// A new folder, removed with all in it.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const std::filesystem::path& parent = std::filesystem::temp_directory_path());
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

/// Creates or replaces a file. A reader sees the old text or the new, never a part.
void write_text_file(const std::filesystem::path& path, std::string_view text);

}  // namespace framewire
