#include "stages/recording/data_writer.h"

#include <fmt/core.h>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/threads.h"

namespace framewire {

DataWriter::DataWriter(const std::filesystem::path& path, const StreamInfo& stream,
                       const hdf5::RecordingLayout& layout, SharedBusyClock& busy)
    : stream_(stream), layout_(layout), file_(path, stream, layout), busy_(busy) {}

void DataWriter::write(const FrameStamp& frame, const std::byte* data, Waker& on_done) {
  if (!thread_.joinable())
    thread_ =
        start_thread(fmt::format("writer {}", layout_.writer.value()), [this, &on_done] { run(on_done); });
  std::unique_lock lock(mutex_);
  jobs_.push_back({&frame, data});
  lock.unlock();
  changed_.notify_one();
}

bool DataWriter::is_done_with(std::uint64_t frames) const {
  const std::scoped_lock lock(mutex_);
  return committed_ >= frames || error_;
}

void DataWriter::check_has(std::uint64_t frames) const {
  const std::scoped_lock lock(mutex_);
  if (committed_ >= frames) return;
  if (error_) std::rethrow_exception(error_);
  throw std::logic_error("a frame was recorded before it was written");
}

void DataWriter::run(Waker& on_done) try {
  if (file_.files().empty()) file_.create_file(false);
  if (file_.count() > 0) file_.set_status({}, std::nullopt);
  for (std::vector<Job> jobs;; jobs.clear()) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopped_ || !jobs_.empty(); });
    if (stopped_) return;
    jobs.swap(jobs_);
    lock.unlock();
    write_all(jobs, on_done);
  }
} catch (const std::exception&) {
  const std::scoped_lock lock(mutex_);
  error_ = std::current_exception();
  on_done.wake();
}

void DataWriter::write_all(std::span<const Job> jobs, Waker& on_done) {
  const SharedBusyClock::Work work(busy_, Clock::now());
  // Small frames share a commit, and no large one waits for the next.
  const std::size_t frames_a_commit = kSmallFrameBytes / stream_.format.bytes() + 1;
  for (std::size_t done = 0; const Job& job : jobs) {
    file_.append(*job.frame, job.data);
    ++done;
    if (done % frames_a_commit != 0 && done < jobs.size()) continue;
    file_.commit();
    // With the lock, as whoever finds the last frame done may destroy the waker.
    const std::scoped_lock lock(mutex_);
    committed_ = file_.count();
    on_done.wake();
    if (stopped_) return;
  }
}

void DataWriter::stop() {
  if (const std::scoped_lock lock(mutex_); !std::exchange(stopped_, true)) changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void DataWriter::close(std::uint64_t frames) {
  if (file_.files().empty()) return;
  file_.close();
  if (committed_ <= frames) return;
  if (frames == 0) {
    std::filesystem::remove(path());
    return;
  }
  // It was ahead of one that failed.
  NexusPart longer(path(), stream_, layout_);
  longer.reopen(false);
  longer.keep_whole({true, false, [](std::uint64_t /*frames*/) {}}, frames);
  longer.close();
}

}  // namespace framewire
