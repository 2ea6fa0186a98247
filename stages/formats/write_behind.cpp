#include "stages/formats/write_behind.h"

#include <fcntl.h>

#include <cerrno>
#include <utility>

#include "pipeline/base/core/threads.h"

namespace framewire {

WriteBehind::WriteBehind(int fd, std::uint64_t start)
    : fd_(fd), reached_(start), thread_(start_thread("write-behind", [this, start] { follow(start); })) {}

void WriteBehind::advance_to(std::uint64_t written) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(steps_written_, written / kStepBytes) != written / kStepBytes) changed_.notify_one();
}

int WriteBehind::stop() {
  if (const std::scoped_lock lock(mutex_); !std::exchange(stopped_, true)) changed_.notify_one();
  if (thread_.joinable()) thread_.join();
  return error_;
}

bool WriteBehind::await_step(std::uint64_t step) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return stopped_ || step < steps_written_; });
  return !stopped_;
}

void WriteBehind::follow(std::uint64_t start) {
  // These keep the disk's queue full, and stay in the cache for whoever watches the recording.
  constexpr std::uint64_t kStepsUnderWay = 4;
  constexpr unsigned kAndWait =
      SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
  for (std::uint64_t step = start / kStepBytes; await_step(step); ++step) {
    ::sync_file_range(fd_, static_cast<off_t>(step * kStepBytes), kStepBytes, SYNC_FILE_RANGE_WRITE);
    if (step < kStepsUnderWay) continue;
    const auto old = static_cast<off_t>((step - kStepsUnderWay) * kStepBytes);
    // Any other error only says that this file system has no such call.
    if (::sync_file_range(fd_, old, kStepBytes, kAndWait) != 0 &&
        (errno == EIO || errno == ENOSPC || errno == EDQUOT))
      error_ = errno;
    ::posix_fadvise(fd_, old, kStepBytes, POSIX_FADV_DONTNEED);
    reached_ = static_cast<std::uint64_t>(old) + kStepBytes;
  }
}

}  // namespace framewire
