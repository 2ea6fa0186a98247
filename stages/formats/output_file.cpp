#include "stages/formats/output_file.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "pipeline/core/error.h"
#include "pipeline/core/limits.h"

namespace framewire {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kBufferBytes = 256 * kKiB;

void sync_folder_of(const fs::path& path) {
  const UniqueFd folder(::open(fs::absolute(path).parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // Some file systems cannot, and the file's own data is safe either way.
  if (folder) ::fsync(folder.get());
}

}  // namespace

OutputFile::OutputFile(fs::path path, bool overwrite, const RunControl* control)
    : path_(std::move(path)), control_(control) {
  std::error_code error;
  fs::create_directories(path_.parent_path(), error);
  regular_ = !fs::is_other(path_, error);
  const int flags =
      (regular_ ? O_RDWR : O_WRONLY | O_NONBLOCK) | O_CREAT | O_CLOEXEC | (overwrite ? O_TRUNC : O_EXCL);
  while (!(fd_ = UniqueFd(::open(path_.c_str(), flags, 0666))) && errno == ENXIO && fs::is_fifo(path_, error))
    wait_for_reader();
  if (!fd_ && errno == EEXIST) {
    throw InputError(fmt::format(
        "'{}' exists already; move it, choose another path, or set 'overwrite: true'", path_.string()));
  }
  if (!fd_) fail(errno);
}

void OutputFile::append(std::span<const std::byte> bytes) {
  if (buffer_.size() + bytes.size() > kBufferBytes) flush();
  if (bytes.size() > kBufferBytes) {
    write_now(written_, bytes);
  } else {
    buffer_.insert(buffer_.end(), bytes.begin(), bytes.end());
  }
}

void OutputFile::write_at(std::uint64_t offset, std::span<const std::byte> bytes) {
  if (offset == size()) {
    append(bytes);
    return;
  }
  flush();
  if (offset < kept_) {
    Overwritten& old = undo_.emplace_back(
        Overwritten{offset, std::vector<std::byte>(std::min(bytes.size(), kept_ - offset))});
    read_at(offset, old.bytes);
  }
  write_now(offset, bytes);
}

std::size_t OutputFile::read_at(std::uint64_t offset, std::span<std::byte> bytes) {
  flush();
  const ssize_t count = ::pread(fd_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
  if (count < 0) fail(errno);
  return static_cast<std::size_t>(count);
}

void OutputFile::flush() {
  write_now(written_, buffer_);
  buffer_.clear();
}

void OutputFile::checkpoint() {
  kept_ = written_;
  has_checkpoint_ = true;
  undo_.clear();
}

void OutputFile::close() {
  if (!regular_) return;
  if (!has_checkpoint_) {
    fs::remove(path_);
    return;
  }
  if (::ftruncate(fd_.get(), static_cast<off_t>(kept_)) != 0) fail(errno);
  for (; !undo_.empty(); undo_.pop_back()) write_now(undo_.back().offset, undo_.back().bytes);
  if (::fsync(fd_.get()) != 0 || ::close(fd_.release()) != 0) fail(errno);
  sync_folder_of(path_);
}

void OutputFile::write_now(std::uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = regular_
                              ? ::pwrite(fd_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset))
                              : ::write(fd_.get(), bytes.data(), bytes.size());
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) {
      wait_for_reader();
      continue;
    }
    if (count < 0) fail(errno);
    offset += static_cast<std::uint64_t>(count);
    written_ = std::max(written_, offset);
    bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

void OutputFile::wait_for_reader() const {
  if (control_ != nullptr && control_->halted())
    throw RunError(fmt::format("gave up waiting for a reader of '{}'", path_.string()));
  SleepPlan plan;
  if (fd_) plan.watch(fd_.get(), POLLOUT);
  plan.no_later_than(Clock::now() + std::chrono::milliseconds(50));
  plan.wait();
}

void OutputFile::fail(int error) const {
  const bool full = error == ENOSPC || error == EDQUOT || error == EFBIG;
  throw RunError(
      fmt::format("cannot write '{}': {}{}", path_.string(), errno_text(error),
                  full ? "; free some space or write to another disk. Frames recorded so far are kept" : ""));
}

}  // namespace framewire
