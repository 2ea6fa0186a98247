#include "stages/formats/output_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>

#include "pipeline/core/error.h"
#include "pipeline/core/limits.h"
#include "stages/formats/file_format.h"
#include "stages/formats/input_file.h"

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
  if (regular_) try_lock();
}

std::unique_ptr<OutputFile> OutputFile::reopen(fs::path path) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  std::unique_ptr<OutputFile> file(new OutputFile(std::move(path)));
  file->fd_ = UniqueFd(::open(file->path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file->fd_) file->fail(errno);
  if (!file->try_lock()) {
    throw InputError(
        fmt::format("another process is recording this stream in '{}'; stop it, or choose another path",
                    file->path_.string()));
  }
  file->written_ = fs::file_size(file->path_);
  return file;
}

void OutputFile::cut_to(std::uint64_t bytes) {
  if (::ftruncate(fd_.get(), static_cast<off_t>(bytes)) != 0) fail(errno);
  written_ = bytes;
  if (bytes > 0) checkpoint();
}

/// On a file system without locks, there is no telling.
bool OutputFile::try_lock() const {
  if (format_of_extension(extension_of(path_)) != FileFormat::hdf5)
    return ::flock(fd_.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
  // libhdf5's readers share that lock and its writers take it alone, so recorders need another kind.
  const struct flock first_byte{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = 1};
  if (::fcntl(fd_.get(), F_OFD_SETLK, &first_byte) != 0 && (errno == EAGAIN || errno == EACCES)) return false;
  ::flock(fd_.get(), LOCK_SH | LOCK_NB);
  return true;
}

void OutputFile::append(std::span<const std::byte> bytes) {
  if (buffer_.size() + bytes.size() > kBufferBytes) flush();
  if (bytes.size() > kBufferBytes) {
    write_now(written_, bytes);
    write_behind();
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

bool OutputFile::extend_to(std::uint64_t bytes) {
  if (::ftruncate(fd_.get(), static_cast<off_t>(bytes)) != 0) return false;
  return extended_ = true;
}

void OutputFile::flush() {
  if (buffer_.empty()) return;
  write_now(written_, buffer_);
  buffer_.clear();
  write_behind();
}

void OutputFile::checkpoint() {
  kept_ = written_;
  has_checkpoint_ = true;
  undo_.clear();
}

void OutputFile::roll_back() {
  buffer_.clear();
  // First, as even writing over old bytes takes free space on some file systems.
  if (extended_) {
    ::fallocate(fd_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(kept_),
                static_cast<off_t>(written_ - kept_));
  } else if (::ftruncate(fd_.get(), static_cast<off_t>(kept_)) != 0) {
    fail(errno);
  }
  written_ = kept_;
  for (; !undo_.empty(); undo_.pop_back()) write_now(undo_.back().offset, undo_.back().bytes);
}

void OutputFile::close() {
  if (!regular_) return;
  const int earlier_error = behind_ ? std::exchange(behind_, nullptr)->stop() : 0;
  if (!has_checkpoint_) {
    fs::remove(path_);
    return;
  }
  extended_ = false;
  roll_back();
  if (::fsync(fd_.get()) != 0 || ::close(fd_.release()) != 0) fail(errno);
  sync_folder_of(path_);
  if (earlier_error != 0) fail(earlier_error);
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

void OutputFile::write_behind() {
  if (!regular_ || written_ < WriteBehind::kStepBytes) return;
  if (!behind_) behind_ = std::make_unique<WriteBehind>(fd_.get(), kept_);
  if (behind_->error() != 0) fail(behind_->error());
  behind_->advance_to(written_);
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
