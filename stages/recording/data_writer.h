#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "stages/recording/nexus_part.h"

namespace framewire {

/// One of a master's data files, and the thread that writes it. The file is made at its first frame.
class DataWriter {
 public:
  /// `stream` and `busy` must outlive it.
  DataWriter(const std::filesystem::path& path, const StreamInfo& stream, const hdf5::RecordingLayout& layout,
             SharedBusyClock& busy);
  ~DataWriter() { stop(); }

  /// Only while the thread does not run.
  NexusPart& file() { return file_; }
  const std::filesystem::path& path() const { return file_.path(); }

  /// Both must stay as they are until the frame is done with.
  void write(const FrameStamp& frame, const std::byte* data, Waker& on_done);
  /// Whether the file has committed so many frames, or never will.
  bool is_done_with(std::uint64_t frames) const;
  /// Throws what has kept it from that.
  void check_has(std::uint64_t frames) const;
  /// Gives up the frames that have not been begun.
  void stop();
  /// After that: closes the file with only so many frames. With none, it is removed.
  void close(std::uint64_t frames);

 private:
  struct Job {
    const FrameStamp* frame;
    const std::byte* data;
  };

  void run(Waker& on_done);
  void write_all(std::span<const Job> jobs, Waker& on_done);

  const StreamInfo& stream_;
  hdf5::RecordingLayout layout_;
  NexusPart file_;
  SharedBusyClock& busy_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Job> jobs_;
  std::uint64_t committed_ = 0;
  std::exception_ptr error_;
  bool stopped_ = false;
  std::jthread thread_;
};

}  // namespace framewire
