#include "pipeline/link/checksum_link.h"

#include <condition_variable>
#include <mutex>

#include "pipeline/core/threads.h"
#include "pipeline/device/checksum.h"
#include "pipeline/link/open_slots.h"

namespace framewire {
namespace {

/// Takes checksums on a thread of its own, so that the poller never waits for one.
class ChecksumQueue {
 public:
  struct Job {
    protocol::Credit credit;
    protocol::FrameHeader header;
    std::uint32_t slot = 0;
    std::uint64_t checksum = 0;
  };

  ~ChecksumQueue() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    work_.notify_one();
  }

  void start(const Ring& ring, Device& device) {
    checksummer_ =
        ring.memory() == Memory::gpu ? make_gpu_checksummer(*device.gpu()) : make_host_checksummer();
    thread_ = start_thread("checksum", [this, &ring] { run(ring); });
  }

  void add(const Job& job) {
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(job);
    work_.notify_one();
  }

  std::vector<Job> take_done() {
    if (std::exchange(slept_, false)) clear_event_fd(news_.get());
    const std::scoped_lock lock(mutex_);
    if (error_) std::rethrow_exception(error_);
    return std::exchange(done_, {});
  }

  void plan_sleep(SleepPlan& plan) {
    slept_ = true;
    plan.watch(news_.get());
  }

 private:
  void run(const Ring& ring) noexcept {
    std::unique_lock lock(mutex_);
    while (!error_) {
      work_.wait(lock, [this] { return closed_ || !waiting_.empty(); });
      if (closed_) return;
      Job job = waiting_.front();
      waiting_.pop_front();
      lock.unlock();
      std::exception_ptr error;
      try {
        job.checksum = checksummer_->checksum(ring.slot(job.slot), ring.frame_bytes());
      } catch (const std::exception&) {
        error = std::current_exception();
      }
      lock.lock();
      error_ = error;
      done_.push_back(job);
      signal_event_fd(news_.get());
    }
  }

  std::unique_ptr<Checksummer> checksummer_;
  UniqueFd news_ = make_event_fd();
  bool slept_ = false;
  std::mutex mutex_;
  std::condition_variable work_;
  std::deque<Job> waiting_;
  std::vector<Job> done_;
  std::exception_ptr error_;
  bool closed_ = false;
  std::jthread thread_;
};

class ChecksumLink final : public Link {
 public:
  ChecksumLink(std::unique_ptr<Link> inner, LinkRole role) : role_(role), inner_(std::move(inner)) {}

  void attach(const Ring& ring, const LinkSetup& setup) override {
    inner_->attach(ring, setup);
    queue_.start(ring, setup.device);
  }

  void send_control(std::span<const std::byte> bytes) override { inner_->send_control(bytes); }

  protocol::SlotAddress open_slot(std::uint64_t epoch, const protocol::Credit& credit) override {
    open_slots_.open(credit);
    return inner_->open_slot(epoch, credit);
  }

  void close_slot(std::uint64_t credit) override {
    open_slots_.close(credit);
    inner_->close_slot(credit);
  }

  void write_frame(const protocol::Credit& credit, const protocol::FrameHeader& header,
                   std::uint32_t source_slot) override {
    queue_.add({credit, header, source_slot});
  }

  bool poll(LinkEvents& events) override {
    std::vector<ChecksumQueue::Job> done = queue_.take_done();
    for (ChecksumQueue::Job& job : done) {
      if (role_ == LinkRole::sender) {
        job.header.checksum = job.checksum;
        inner_->write_frame(job.credit, job.header, job.slot);
        continue;
      }
      events.arrived.push_back(job.header);
      if (job.checksum != job.header.checksum) events.damaged.push_back(job.header.credit);
    }
    const bool moved = poll_holding_back(*inner_, events, [this](const protocol::FrameHeader& header) {
      queue_.add({{}, header, open_slots_.use(header.credit)});
    });
    return moved || !done.empty();
  }

  void plan_sleep(SleepPlan& plan) override {
    inner_->plan_sleep(plan);
    queue_.plan_sleep(plan);
  }

  LinkStatus status() const override { return inner_->status(); }

 private:
  LinkRole role_;
  std::unique_ptr<Link> inner_;
  OpenSlots open_slots_;
  ChecksumQueue queue_;
};

}  // namespace

std::unique_ptr<Link> with_checksums(std::unique_ptr<Link> link, LinkRole role) {
  return std::make_unique<ChecksumLink>(std::move(link), role);
}

}  // namespace framewire
