#include "pipeline/transport/link/checksum_queue.h"

#include "pipeline/base/core/threads.h"
#include "pipeline/base/device/gpu.h"

namespace framewire {
namespace {

/// Small frames are taken together. A large one goes on as soon as it is done.
constexpr std::size_t kSummedTogetherBytes = 8 * kMiB;

}  // namespace

ChecksumQueue::~ChecksumQueue() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  work_.notify_one();
}

void ChecksumQueue::start(const Ring& ring, Device& device) {
  checker_ = make_checker_for(ring, device);
  thread_ = start_thread("checksum", [this, &ring] { run(ring); });
}

void ChecksumQueue::add(const Job& job) {
  ++under_way_;
  const std::scoped_lock lock(mutex_);
  waiting_.push_back(job);
  work_.notify_one();
}

std::vector<ChecksumQueue::Job> ChecksumQueue::take_done() {
  if (under_way_ == 0) return {};
  if (std::exchange(slept_, false)) clear_event_fd(news_.get());
  const std::scoped_lock lock(mutex_);
  if (error_) std::rethrow_exception(error_);
  under_way_ -= done_.size();
  return std::exchange(done_, {});
}

void ChecksumQueue::plan_sleep(SleepPlan& plan) {
  if (under_way_ == 0) return;
  slept_ = true;
  plan.watch(news_.get());
}

void ChecksumQueue::run(const Ring& ring) noexcept {
  std::vector<Job> jobs;
  std::vector<CheckedFrame> frames;
  std::unique_lock lock(mutex_);
  while (!error_) {
    work_.wait(lock, [this] { return closed_ || !waiting_.empty(); });
    if (closed_) return;
    jobs.clear();
    frames.clear();
    for (std::size_t bytes = 0; !waiting_.empty() && bytes < kSummedTogetherBytes; waiting_.pop_front()) {
      const Job& job = jobs.emplace_back(waiting_.front());
      frames.push_back({ring.slot(job.slot), job.header.length});
      bytes += job.header.length;
    }
    lock.unlock();
    std::exception_ptr error;
    try {
      checker_->checksum(jobs.front().kind, frames);
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    for (std::size_t i = 0; i < jobs.size(); ++i) jobs[i].sum = frames[i].word;
    lock.lock();
    error_ = error;
    done_.insert(done_.end(), jobs.begin(), jobs.end());
    signal_event_fd(news_.get());
  }
}

}  // namespace framewire
