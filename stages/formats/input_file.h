#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/unique_fd.h"

namespace framewire {

/// A file ends before something that it should hold.
class FileCutShort : public InputError {
 public:
  FileCutShort(const std::filesystem::path& path, const std::string& how);
};

/// A file that can be read at any offset, by any threads at once. Copies share its descriptor. Every failure
/// is an InputError that names it.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);
  /// For one that is open already.
  InputFile(std::filesystem::path path, UniqueFd fd);

  const std::filesystem::path& path() const { return open_->path; }
  bool is_copy_of(const InputFile& other) const { return open_ == other.open_; }
  std::uint64_t size() const { return size_; }
  void read(std::uint64_t offset, std::span<std::byte> bytes) const;
  /// `most` bytes from `offset` on, or as many as there are.
  std::string text(std::uint64_t offset, std::size_t most) const;
  /// The bytes from `offset` on, up to and with `mark`. Without it, if it is not among about `most`.
  std::string text_through(std::uint64_t offset, std::string_view mark, std::size_t most) const;
  /// How many bytes there are from `offset` on.
  std::uint64_t rest(std::uint64_t offset) const { return offset < size_ ? size_ - offset : 0; }
  /// Throws unless the file has `bytes` bytes from `offset` on.
  void require(std::uint64_t offset, std::uint64_t bytes) const;
  /// From now on, gives what the file holds in gzip's packing. That is kept in memory.
  void gunzip();

 private:
  struct Open {
    std::filesystem::path path;
    UniqueFd fd;
  };

  void adopt(std::filesystem::path path, UniqueFd fd);

  std::shared_ptr<const Open> open_;
  std::uint64_t size_ = 0;
};

/// "'`path`' `what`".
std::string about_file(const std::filesystem::path& path, const std::string& what);
/// Throws an InputError that reads so.
[[noreturn]] void throw_bad_file(const std::filesystem::path& path, const std::string& what);

/// In lower case, with its dot.
std::string extension_of(const std::filesystem::path& path);

}  // namespace framewire
