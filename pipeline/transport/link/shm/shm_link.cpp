#include "pipeline/transport/link/shm/shm_link.h"

#include <deque>

#include "pipeline/transport/link/copy_queue.h"
#include "pipeline/transport/link/open_slots.h"
#include "pipeline/transport/link/shm/ring_sharing.h"
#include "pipeline/transport/link/shm/shared_block.h"

namespace framewire {
namespace {

/// How often a poller that never sleeps spends a system call on asking whether the peer still lives.
constexpr std::chrono::milliseconds kHangUpCheckInterval(20);

class ShmLink final : public Link {
 public:
  ShmLink(const LinkOptions& options, ShmConnection connection)
      : role_(options.role),
        gpudirect_(options.gpudirect),
        connection_(std::move(connection)),
        block_(*connection_.block.as<SharedBlock>()),
        ours_(role_ == LinkRole::sender ? block_.sender : block_.receiver),
        theirs_(role_ == LinkRole::sender ? block_.receiver : block_.sender) {}

  ~ShmLink() override {
    if (role_ == LinkRole::sender) block_.withdrawn = 1;
  }

  void attach(const Ring& ring, const LinkSetup& setup) override {
    if (role_ == LinkRole::sender) {
      if (ring.memory() == Memory::gpu && gpudirect_ == GpuDirect::off) throw NoDirectPath();
      offer_ring(connection_.socket, ring, setup);
      source_on_gpu_ = ring.memory() == Memory::gpu;
      return;
    }
    ring_ = &ring;
    peer_ring_ = take_offered_ring(connection_.socket, ring, setup);
    source_on_gpu_ = peer_ring_.memory() == Memory::gpu;
    // The GPU's copy engines do not serve host to host; there the CPU's threads are faster.
    const bool gpu_copies = source_on_gpu_ || ring.memory() == Memory::gpu;
    copies_ = std::make_unique<CopyQueue>(gpu_copies ? setup.device : *cpu_, ring, "receive");
  }

  void send_control(std::span<const std::byte> bytes) override {
    unsent_.insert(unsent_.end(), bytes.begin(), bytes.end());
  }

  protocol::SlotAddress open_slot(std::uint64_t /*epoch*/, const protocol::Credit& credit) override {
    open_slots_.open(credit);
    return {};
  }

  void close_slot(std::uint64_t credit) override { open_slots_.close(credit); }

  void write_frame(const protocol::Credit& /*credit*/, const protocol::FrameHeader& header,
                   std::uint32_t source_slot) override {
    const FrameNotice notice{header, source_slot};
    if (block_.notices.writable() < sizeof notice)
      throw protocol::Violation("it issued more credits than it has slots");
    block_.notices.write(std::as_bytes(std::span(&notice, 1)));
    noticed_.push_back(header.credit);
    busy_.begin();
    peer_has_news_ = true;
  }

  bool poll(LinkEvents& events) override {
    const bool hung_up = after_sleep_or_interval() && is_ready(connection_.socket.fd(), POLLRDHUP);
    // Before any copy, which may take a while on the CPU.
    flush();
    bool moved = read_control(events);
    if (hung_up) throw LinkLost("it closed the connection");
    moved |= role_ == LinkRole::sender ? note_pulled(events) : pull(events);
    return moved;
  }

  void plan_sleep(SleepPlan& plan) override {
    slept_ = true;
    ours_.asleep = 1;
    const bool notice_waits = role_ == LinkRole::receiver && block_.notices.readable() >= sizeof(FrameNotice);
    if (ours_.inbox.readable() > 0 || notice_waits) plan.stay_awake();
    if (!unsent_.empty()) plan.no_later_than(Clock::now() + std::chrono::milliseconds(1));
    if (!pulling_.empty()) copies_->plan_sleep(plan);
    plan.watch(connection_.wake_us.get());
    plan.watch(connection_.socket.fd(), POLLRDHUP);
  }

  LinkStatus status() const override {
    return {"shm", source_on_gpu_ ? "cuda-ipc" : "host", 0,
            copies_ ? copies_->busy_seconds() : busy_.seconds(), kLocalPeer};
  }

 private:
  bool after_sleep_or_interval() {
    const TimePoint now = Clock::now();
    if (std::exchange(slept_, false)) {
      ours_.asleep = 0;
      clear_event_fd(connection_.wake_us.get());
    } else if (now < next_check_) {
      return false;
    }
    next_check_ = now + kHangUpCheckInterval;
    return true;
  }

  void flush() {
    if (!unsent_.empty()) {
      unsent_.erase(unsent_.begin(),
                    unsent_.begin() + static_cast<std::ptrdiff_t>(theirs_.inbox.write(unsent_)));
      peer_has_news_ = true;
    }
    if (std::exchange(peer_has_news_, false) && theirs_.asleep.exchange(0) != 0) {
      signal_event_fd(connection_.wake_peer.get());
    }
  }

  bool read_control(LinkEvents& events) {
    const std::size_t bytes = ours_.inbox.readable();
    if (bytes == 0) return false;
    events.control.resize(events.control.size() + bytes);
    ours_.inbox.read(std::span(events.control).last(bytes));
    return true;
  }

  bool note_pulled(LinkEvents& events) {
    const std::uint64_t pulled = std::min(block_.pulled.load(), frames_pulled_ + noticed_.size());
    if (frames_pulled_ >= pulled) return false;
    for (; frames_pulled_ < pulled; ++frames_pulled_, noticed_.pop_front()) {
      events.written.push_back(noticed_.front());
      busy_.end();
    }
    return true;
  }

  bool pull(LinkEvents& events) {
    const std::size_t notices = block_.notices.readable() / sizeof(FrameNotice);
    for (std::size_t i = 0; i < notices; ++i) {
      FrameNotice notice;
      block_.notices.read(std::as_writable_bytes(std::span(&notice, 1)));
      const std::uint32_t slot = open_slots_.use(notice.header.credit);
      if (notice.source_slot >= peer_ring_.slots())
        throw protocol::Violation("a frame lies outside its ring");
      copies_->add(ring_->slot(slot), peer_ring_.slot(notice.source_slot), notice.header);
      pulling_.push_back(notice.header);
    }
    if (pulling_.empty()) return false;
    const auto done = static_cast<std::ptrdiff_t>(copies_->poll());
    if (done == 0) return notices > 0;
    // If we were held up for long, what we have just read may be other frames by now.
    if (block_.withdrawn.fetch_or(0) != 0) throw LinkLost("it closed the connection");
    events.arrived.insert(events.arrived.end(), pulling_.begin(), pulling_.begin() + done);
    pulling_.erase(pulling_.begin(), pulling_.begin() + done);
    // No wake-up: the acknowledgement that follows brings one.
    block_.pulled += static_cast<std::uint64_t>(done);
    return true;
  }

  LinkRole role_;
  GpuDirect gpudirect_;
  ShmConnection connection_;
  SharedBlock& block_;
  SharedBlock::End& ours_;
  SharedBlock::End& theirs_;
  std::vector<std::byte> unsent_;
  bool peer_has_news_ = false;
  bool slept_ = false;
  TimePoint next_check_;
  bool source_on_gpu_ = false;

  // The sender's.
  std::deque<std::uint64_t> noticed_;  // credits
  std::uint64_t frames_pulled_ = 0;
  BusyClock busy_;

  // The receiver's.
  const Ring* ring_ = nullptr;
  Ring peer_ring_;
  std::unique_ptr<Device> cpu_ = open_cpu();
  std::unique_ptr<CopyQueue> copies_;
  OpenSlots open_slots_;
  std::deque<protocol::FrameHeader> pulling_;
};

}  // namespace

std::unique_ptr<Link> make_shm_link(const LinkOptions& options, ShmConnection connection) {
  return std::make_unique<ShmLink>(options, std::move(connection));
}

}  // namespace framewire
