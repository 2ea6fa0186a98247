#include "stages/formats/input_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <zlib.h>

#include <memory>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"

namespace framewire {

FileCutShort::FileCutShort(const std::filesystem::path& path, const std::string& how)
    : InputError(fmt::format("'{}' is truncated: {}; copy or export it again", path.string(), how)) {}

InputFile::InputFile(std::filesystem::path path) {
  UniqueFd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!fd && errno == ENOENT) {
    if (std::error_code error; is_symlink(path, error))
      throw_bad_file(path, "is a link to a file that is missing");
    throw_bad_file(path, "does not exist; a path in a config starts from the config's folder");
  }
  if (fd && std::filesystem::is_directory(path)) throw_bad_file(path, "is a folder; name a file in it");
  adopt(std::move(path), std::move(fd));
}

InputFile::InputFile(std::filesystem::path path, UniqueFd fd) { adopt(std::move(path), std::move(fd)); }

void InputFile::adopt(std::filesystem::path path, UniqueFd fd) {
  if (!fd) throw_bad_file(path, "cannot be opened: " + errno_text(errno));
  const off_t position = ::lseek(fd.get(), 0, SEEK_CUR);
  const off_t end = ::lseek(fd.get(), 0, SEEK_END);
  if (end < 0) throw_bad_file(path, "is a pipe, and only raw frames can be read from one");
  // Whoever shares the descriptor may count on its position.
  ::lseek(fd.get(), position, SEEK_SET);
  size_ = static_cast<std::uint64_t>(end);
  open_ = std::make_shared<Open>(Open{std::move(path), std::move(fd)});
}

void InputFile::read(std::uint64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pread(open_->fd.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw_bad_file(path(), "cannot be read: " + errno_text(errno));
    if (count == 0) throw FileCutShort(path(), fmt::format("it ends at byte {}", std::min(offset, size_)));
    offset += static_cast<std::uint64_t>(count);
    bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

std::string InputFile::text(std::uint64_t offset, std::size_t most) const {
  std::string bytes(std::min<std::uint64_t>(most, rest(offset)), '\0');
  read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::string InputFile::text_through(std::uint64_t offset, std::string_view mark, std::size_t most) const {
  for (std::size_t count = 2 * kKiB;; count *= 4) {
    std::string bytes = text(offset, count);
    if (const std::size_t at = bytes.find(mark); at != std::string::npos)
      return bytes.erase(at + mark.size());
    if (bytes.size() < count || count >= most) return bytes;
  }
}

void InputFile::require(std::uint64_t offset, std::uint64_t bytes) const {
  if (offset <= size_ && bytes <= size_ - offset) return;
  throw FileCutShort(
      path(), fmt::format("it has {} bytes, and should have {} from byte {} on", size_, bytes, offset));
}

void InputFile::gunzip() {
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> packed(gzopen(path().c_str(), "rbe"), gzclose);
  UniqueFd unpacked(::memfd_create("gunzipped", MFD_CLOEXEC));
  if (!packed || !unpacked) throw_bad_file(path(), "cannot be unpacked: " + errno_text(errno));
  std::vector<std::byte> piece(256 * kKiB);
  size_ = 0;
  for (int count = 0; (count = gzread(packed.get(), piece.data(), piece.size())) > 0; size_ += count) {
    if (size_ + count > kMaxFrameBytes)
      throw_bad_file(path(),
                     fmt::format("holds over {}; unpack it with gunzip", human_bytes(kMaxFrameBytes)));
    if (::write(unpacked.get(), piece.data(), count) != count)
      throw_bad_file(path(), "does not fit in memory; unpack it with gunzip");
  }
  int error = Z_OK;
  gzerror(packed.get(), &error);
  if (error == Z_BUF_ERROR) throw FileCutShort(path(), "its gzip stream has no end");
  if (error != Z_OK) throw_bad_file(path(), "has a damaged gzip stream; copy it again");
  open_ = std::make_shared<Open>(Open{path(), std::move(unpacked)});
}

std::string about_file(const std::filesystem::path& path, const std::string& what) {
  return fmt::format("'{}' {}", path.string(), what);
}

void throw_bad_file(const std::filesystem::path& path, const std::string& what) {
  throw InputError(about_file(path, what));
}

std::string extension_of(const std::filesystem::path& path) { return lowercase(path.extension().string()); }

}  // namespace framewire
