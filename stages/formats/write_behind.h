#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

namespace framewire {

/// Follows the writer of a long file, puts what that has written on disk, and frees its cache. So the disk
/// works from the start, a recording does not crowd out the host's memory, and the writer never waits for
/// either.
class WriteBehind {
 public:
  static constexpr std::uint64_t kStepBytes = 16 << 20;

  /// `fd` must stay open for as long as this lives.
  WriteBehind(int fd, std::uint64_t start);
  ~WriteBehind() { stop(); }

  void advance_to(std::uint64_t written);
  /// How much of the file is on the disk.
  std::uint64_t reached() const { return reached_; }
  /// The errno of a failure of the disk, or 0. Once it has been seen here, fsync does not report it.
  int error() const { return error_; }
  /// Returns error().
  int stop();

 private:
  void follow(std::uint64_t start);
  /// Returns false once stopped.
  bool await_step(std::uint64_t step);

  int fd_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t steps_written_ = 0;
  bool stopped_ = false;
  std::atomic<int> error_{0};
  std::atomic<std::uint64_t> reached_;
  std::jthread thread_;
};

}  // namespace framewire
