#include "stages/formats/input_file.h"

#include <fcntl.h>
#include <fmt/core.h>

#include "pipeline/core/error.h"
#include "pipeline/core/text.h"

namespace framewire {

InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), fd_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (!fd_ && errno == ENOENT) {
    if (std::error_code error; is_symlink(path_, error))
      throw_bad_file(path_, "is a link to a file that is missing");
    throw_bad_file(path_, "does not exist; a path in a config starts from the config's folder");
  }
  if (!fd_) throw_bad_file(path_, "cannot be opened: " + errno_text(errno));
  const off_t end = ::lseek(fd_.get(), 0, SEEK_END);
  if (std::filesystem::is_directory(path_)) throw_bad_file(path_, "is a folder; name a file in it");
  if (end < 0) throw_bad_file(path_, "is a pipe, and only raw frames can be read from one");
  size_ = static_cast<std::uint64_t>(end);
}

void InputFile::read(std::uint64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pread(fd_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw_bad_file(path_, "cannot be read: " + errno_text(errno));
    if (count == 0)
      throw_bad_file(path_, fmt::format("is truncated: it ends at byte {}; copy or export it again", offset));
    offset += static_cast<std::uint64_t>(count);
    bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

void InputFile::require(std::uint64_t offset, std::uint64_t bytes) const {
  if (offset <= size_ && bytes <= size_ - offset) return;
  throw_bad_file(path_,
                 fmt::format("is truncated: it has {} bytes, and should have {} from byte {} on; copy or "
                             "export it again",
                             size_, bytes, offset));
}

void throw_bad_file(const std::filesystem::path& path, const std::string& what) {
  throw InputError(fmt::format("'{}' {}", path.string(), what));
}

std::string extension_of(const std::filesystem::path& path) { return lowercase(path.extension().string()); }

}  // namespace framewire
