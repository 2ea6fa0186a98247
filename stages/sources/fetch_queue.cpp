#include "stages/sources/fetch_queue.h"

#include "pipeline/base/core/threads.h"

namespace framewire {
namespace {

/// Returns whether `work` has succeeded.
template <class Work>
bool try_unlocked(std::unique_lock<std::mutex>& lock, Work work) {
  lock.unlock();
  bool succeeded = true;
  try {
    work();
  } catch (const std::exception&) {
    succeeded = false;
  }
  lock.lock();
  return succeeded;
}

}  // namespace

FetchQueue::FetchQueue(std::size_t threads) {
  try {
    while (threads_.size() < threads) threads_.push_back(start_thread("fetch", [this] { work(); }));
  } catch (const std::system_error&) {
    // Where threads are rationed, fewer will do.
    if (threads_.empty()) throw;
  }
}

FetchQueue::~FetchQueue() {
  const std::scoped_lock lock(mutex_);
  closing_ = true;
  has_tasks_.notify_all();
}

void FetchQueue::push(Fetch fetch, std::byte* to) {
  const std::size_t tasks = fetch.tasks();
  {
    const std::scoped_lock lock(mutex_);
    jobs_.push_back({std::move(fetch), to});
  }
  for (std::size_t woken = 0; woken < std::min(tasks, threads_.size()); ++woken) has_tasks_.notify_one();
}

bool FetchQueue::front_is_done() const {
  const std::scoped_lock lock(mutex_);
  return jobs_.front().is_done;
}

std::optional<Fetch> FetchQueue::pop() {
  std::unique_lock lock(mutex_);
  front_done_.wait(lock, [this] { return jobs_.front().is_done; });
  Job job = std::move(jobs_.front());
  jobs_.pop_front();
  --dealt_;
  lock.unlock();
  return job.has_failed ? std::nullopt : std::optional(std::move(job.fetch));
}

void FetchQueue::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_tasks_.wait(lock, [this] { return closing_ || dealt_ < jobs_.size(); });
    if (closing_) return;
    // It stays in its place until it is done.
    Job& job = jobs_[dealt_];
    const std::size_t task = job.begun++;
    if (job.begun == job.fetch.tasks()) ++dealt_;
    if (!job.has_failed && !try_unlocked(lock, [&] { job.fetch.run_task(task, job.to, scratch_); }))
      job.has_failed = true;
    if (++job.ended < job.fetch.tasks()) continue;
    if (!job.has_failed && !try_unlocked(lock, [&] { job.fetch.end(job.to, scratch_); }))
      job.has_failed = true;
    job.is_done = true;
    if (&job == &jobs_.front()) front_done_.notify_one();
  }
}

}  // namespace framewire
