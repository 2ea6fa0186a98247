#include "stages/formats/output_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/log.h"
#include "stages/formats/file_format.h"
#include "stages/formats/input_file.h"

namespace framewire {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kBufferBytes = 256 * kKiB;

/// How far `bytes` are ahead of `offset`, within a page.
std::size_t misalignment(std::span<const std::byte> bytes, std::uint64_t offset) {
  return (reinterpret_cast<std::uintptr_t>(bytes.data()) - offset) % kDirectAlignment;
}

}  // namespace

void throw_exists(const fs::path& path) {
  throw InputError(fmt::format("'{}' exists already; move it, choose another path, or set 'overwrite: true'",
                               path.string()));
}

void throw_being_recorded(const fs::path& path) {
  throw InputError(
      fmt::format("another process is recording in '{}'; stop it, or choose another path", path.string()));
}

void replace_small_file(const fs::path& path, std::string_view text, bool sync, ReadableBy readers) {
  // A secret must not go into a draft that was there before, which others may be able to read.
  const bool secret = readers == ReadableBy::owner;
  std::string draft = path.parent_path() / ("." + path.filename().string() + (secret ? ".XXXXXX" : "~"));
  const UniqueFd fd(secret ? ::mkostemp(draft.data(), O_CLOEXEC)
                           : ::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  errno = fd ? ENOSPC : errno;
  if (fd && ::write(fd.get(), text.data(), text.size()) == std::ssize(text) &&
      (!sync || ::fsync(fd.get()) == 0) && ::rename(draft.c_str(), path.c_str()) == 0)
    return;
  const int error = errno;
  ::unlink(draft.c_str());
  throw_cannot_write(path, error);
}

void throw_cannot_write(const fs::path& path, int error) {
  const bool full = error == ENOSPC || error == EDQUOT || error == EFBIG;
  throw RunError(
      fmt::format("cannot write '{}': {}{}", path.string(), errno_text(error),
                  full ? "; free some space or write to another disk. Frames recorded so far are kept" : ""));
}

void sync_folder_of(const fs::path& path) {
  const UniqueFd folder(::open(fs::absolute(path).parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // Some file systems cannot, and the file's own data is safe either way.
  if (folder) ::fsync(folder.get());
}

OutputFile::OutputFile(fs::path path, bool overwrite, const RunControl* control)
    : path_(std::move(path)), control_(control) {
  std::error_code error;
  fs::create_directories(path_.parent_path(), error);
  regular_ = !fs::is_other(path_, error);
  const int flags =
      (regular_ ? O_RDWR : O_WRONLY | O_NONBLOCK) | O_CREAT | O_CLOEXEC | (overwrite ? 0 : O_EXCL);
  while (!(fd_ = UniqueFd(::open(path_.c_str(), flags, 0666))) && errno == ENXIO && fs::is_fifo(path_, error))
    wait_for_reader();
  if (!fd_ && errno == EEXIST) throw_exists(path_);
  if (!fd_) fail(errno);
  if (!regular_) return;
  lock();
  if (overwrite) cut_to(0);
}

bool OutputFile::is_being_recorded(const fs::path& path) {
  OutputFile file(path);
  file.fd_ = UniqueFd(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  return file.fd_ && !file.try_lock();
}

std::unique_ptr<OutputFile> OutputFile::reopen(fs::path path) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  std::unique_ptr<OutputFile> file(new OutputFile(std::move(path)));
  file->fd_ = UniqueFd(::open(file->path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file->fd_) file->fail(errno);
  file->lock();
  file->written_ = fs::file_size(file->path_);
  return file;
}

void OutputFile::cut_to(std::uint64_t bytes) {
  if (::ftruncate(fd_.get(), static_cast<off_t>(bytes)) != 0) fail(errno);
  written_ = bytes;
  if (bytes > 0) checkpoint();
}

std::uint64_t OutputFile::end_before_holes() const {
  struct stat facts{};
  const off_t hole = ::lseek(fd_.get(), 0, SEEK_HOLE);
  if (hole < 0 || ::fstat(fd_.get(), &facts) != 0 || hole >= facts.st_size) return size();
  // The block before it may have been written only in part.
  return static_cast<std::uint64_t>(std::max<off_t>(hole - facts.st_blksize, 0));
}

void OutputFile::lock() const {
  if (!try_lock()) throw_being_recorded(path_);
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

void OutputFile::append(std::span<const std::byte> bytes) { append_as(bytes, Placement::fixed); }

std::uint64_t OutputFile::append_anywhere(std::span<const std::byte> bytes) {
  if (route_.is_direct() && bytes.size() >= kLeastDirectBytes)
    buffer_.resize(buffer_.size() + misalignment(bytes, size()));
  const std::uint64_t offset = size();
  append_as(bytes, Placement::padded);
  return offset;
}

void OutputFile::append_as(std::span<const std::byte> bytes, Placement placement) {
  if (buffer_.size() + bytes.size() > kBufferBytes) flush();
  if (bytes.size() <= kBufferBytes) {
    buffer_.insert(buffer_.end(), bytes.begin(), bytes.end());
    return;
  }
  const bool could_be_direct = regular_ && bytes.size() >= kLeastDirectBytes &&
                               (placement == Placement::padded || misalignment(bytes, written_) == 0);
  if (could_be_direct) {
    append_by_route(bytes);
  } else {
    write_now(written_, bytes);
  }
  write_behind();
}

void OutputFile::append_by_route(std::span<const std::byte> bytes) {
  const TimePoint begun = Clock::now();
  if (route_.is_direct() && misalignment(bytes, written_) == 0) {
    const std::size_t head = round_up(written_, kDirectAlignment) - written_;
    const std::size_t pages = (bytes.size() - head) / kDirectAlignment * kDirectAlignment;
    write_now(written_, bytes.first(head));
    write_now(written_, bytes.subspan(head, pages), true);
    write_now(written_, bytes.subspan(head + pages));
  } else {
    write_now(written_, bytes);
  }
  const bool was_direct = route_.is_direct();
  route_.note(bytes.size(), begun, Clock::now(),
              written_ - std::min(written_, behind_ ? behind_->reached() : 0));
  if (route_.is_direct() != was_direct)
    log::debug("'{}' goes on {}", path_.string(), was_direct ? "through the page cache" : "with direct I/O");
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
  if (!set_flags(flags_ & ~O_DIRECT)) fail(errno);
  const ssize_t count = ::pread(fd_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
  if (count < 0) fail(errno);
  return static_cast<std::size_t>(count);
}

bool OutputFile::extend_to(std::uint64_t bytes) {
  check_whole();
  if (::ftruncate(fd_.get(), static_cast<off_t>(bytes)) != 0) return false;
  extended_to_ = bytes;
  return true;
}

void OutputFile::flush() {
  if (buffer_.empty()) return;
  write_now(written_, buffer_);
  buffer_.clear();
  write_behind();
}

bool OutputFile::is_in_place() const {
  struct stat ours{};
  struct stat named{};
  return ::fstat(fd_.get(), &ours) == 0 && ::stat(path_.c_str(), &named) == 0 &&
         ours.st_dev == named.st_dev && ours.st_ino == named.st_ino;
}

void OutputFile::check_in_place() const {
  if (regular_ && !is_in_place())
    throw FramesLost(
        fmt::format("'{}' was moved, replaced or deleted while it was being recorded", path_.string()));
}

void OutputFile::check_whole() {
  struct stat facts{};
  if (regular_ && damage_.empty()) {
    if (::fstat(fd_.get(), &facts) != 0) fail(errno);
    const auto found = static_cast<std::uint64_t>(facts.st_size);
    const std::uint64_t expected = std::max(written_, extended_to_);
    if (facts.st_nlink == 0 && !is_in_place()) {
      damage_ = "deleted or replaced";
    } else if (found != expected) {
      damage_ = found < expected ? "cut short" : "written to by another program";
      // What was appended since lies in the wrong place.
      if (found < expected && appended_ <= found)
        std::ignore = ::ftruncate(fd_.get(), static_cast<off_t>(found - appended_));
    }
  }
  appended_ = 0;
  if (!damage_.empty())
    throw FramesLost(fmt::format("'{}' was {} while it was being recorded", path_.string(), damage_));
}

void OutputFile::checkpoint() {
  check_whole();
  kept_ = written_;
  has_checkpoint_ = true;
  undo_.clear();
}

void OutputFile::roll_back() {
  buffer_.clear();
  check_whole();
  // First, as even writing over old bytes takes free space on some file systems.
  if (extended_to_ > 0) {
    extended_to_ = std::max(extended_to_, written_);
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
    if (is_in_place()) fs::remove(path_);
    return;
  }
  roll_back();
  if (std::exchange(extended_to_, 0) > 0) cut_to(kept_);
  if (::fsync(fd_.get()) != 0 || ::close(fd_.release()) != 0) fail(errno);
  sync_folder_of(path_);
  if (earlier_error != 0) fail(earlier_error);
}

bool OutputFile::set_flags(int flags) {
  if (flags != flags_ && ::fcntl(fd_.get(), F_SETFL, flags) != 0) return false;
  flags_ = flags;
  return true;
}

void OutputFile::write_now(std::uint64_t offset, std::span<const std::byte> bytes, bool direct) {
  if (bytes.empty()) return;
  // A write at an offset would fill a file that has been cut up with zeros, and its size would seem right.
  const bool appends = regular_ && offset == written_ && extended_to_ == 0;
  const int cached = appends ? O_APPEND : 0;
  if (direct && !set_flags(cached | O_DIRECT)) route_.rule_out_direct();
  if ((!direct || !route_.is_direct()) && !set_flags(cached)) fail(errno);
  if (!appends && appended_ > 0) check_whole();
  while (!bytes.empty()) {
    const ssize_t count = regular_
                              ? ::pwrite(fd_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset))
                              : ::write(fd_.get(), bytes.data(), bytes.size());
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) {
      wait_for_reader();
      continue;
    }
    if (count < 0 && (flags_ & O_DIRECT) != 0 && (errno == EINVAL || errno == EFAULT)) {
      route_.rule_out_direct();
      return write_now(offset, bytes);
    }
    if (count < 0) fail(errno);
    offset += static_cast<std::uint64_t>(count);
    appended_ += appends ? static_cast<std::uint64_t>(count) : 0;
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

}  // namespace framewire
