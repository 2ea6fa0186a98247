#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

namespace framewire::roce {

/// Tells whoever sets the sender up where it must write, for as long as this lives. The file appears whole,
/// and only its owner can read it, as the key lets anyone write.
class TargetFile {
 public:
  /// Removes what a process that was killed has left. Throws an InputError if the file is of another kind.
  explicit TargetFile(std::filesystem::path path);
  TargetFile(const TargetFile&) = delete;
  TargetFile& operator=(const TargetFile&) = delete;
  ~TargetFile();

  void write(const std::string& address, const std::map<std::string, std::uint64_t>& target);

 private:
  std::filesystem::path path_;
  std::string text_;
};

}  // namespace framewire::roce
