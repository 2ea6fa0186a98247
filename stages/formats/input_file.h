#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

#include "pipeline/core/unique_fd.h"

namespace framewire {

/// A file that can be read at any offset. Every failure is an InputError that names it.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size() const { return size_; }
  void read(std::uint64_t offset, std::span<std::byte> bytes) const;
  /// Throws unless the file has `bytes` bytes from `offset` on.
  void require(std::uint64_t offset, std::uint64_t bytes) const;

 private:
  std::filesystem::path path_;
  UniqueFd fd_;
  std::uint64_t size_ = 0;
};

/// Throws an InputError that reads "'`path`' `what`".
[[noreturn]] void throw_bad_file(const std::filesystem::path& path, const std::string& what);

/// In lower case, with its dot.
std::string extension_of(const std::filesystem::path& path);

}  // namespace framewire
