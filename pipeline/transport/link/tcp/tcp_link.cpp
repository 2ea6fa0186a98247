#include "pipeline/transport/link/tcp/tcp_link.h"

#include <array>
#include <exception>

#include "pipeline/base/core/threads.h"
#include "pipeline/transport/link/tcp/chunks.h"
#include "pipeline/transport/link/tcp/socket.h"

namespace framewire {
namespace {

/// A peer that leaves closes all its connections at once, but its last message says why. This long is
/// allowed for that message to overtake the news that a frame connection has closed.
constexpr std::chrono::milliseconds kLastMessageGrace(500);

class TcpLink final : public Link {
 public:
  TcpLink(const LinkOptions& options, UniqueFd control, std::vector<UniqueFd> data)
      : role_(options.role),
        timeout_(options.timeout),
        control_(std::move(control)),
        data_(std::move(data)),
        sender_(data_.size()) {
    SocketAddress address;
    if (::getpeername(control_.get(), address.get(), &address.length) == 0) peer_ = host_of(*address.get());
  }

  ~TcpLink() override {
    sender_.close();
    for (const UniqueFd& fd : data_) ::shutdown(fd.get(), SHUT_RDWR);
    threads_.clear();
  }

  void attach(const Ring& ring, const LinkSetup& /*setup*/) override {
    if (ring.memory() == Memory::gpu) throw NoDirectPath();
    ring_ = &ring;
    for (const UniqueFd& fd : data_) {
      make_blocking(fd.get());
      limit_unsent_bytes(fd.get());
      limit_receive_time(fd.get(), timeout_ / 2);
      threads_.push_back(start_thread("tcp", [this, socket = fd.get()] { serve(socket); }));
    }
  }

  ChecksumTerms use_checksums(ChecksumKind kind, bool in_place) override {
    if (kind != ChecksumKind::xxh3) return {};
    const ChunkSums sums = in_place ? ChunkSums::taken_here : ChunkSums::carried;
    sender_.set(sums);
    receiver_.set(sums);
    return {.sums_blocks = in_place};
  }

  void send_control(std::span<const std::byte> bytes) override {
    unsent_.insert(unsent_.end(), bytes.begin(), bytes.end());
  }

  protocol::SlotAddress open_slot(std::uint64_t epoch, const protocol::Credit& credit) override {
    receiver_.open(epoch, credit, ring_->slot(credit.slot));
    return {};
  }

  void close_slot(std::uint64_t credit) override { receiver_.close(credit); }

  void write_frame(const protocol::Credit& /*credit*/, const protocol::FrameHeader& header,
                   std::uint32_t source_slot) override {
    sender_.add(header, ring_->slot(source_slot));
  }

  bool poll(LinkEvents& events) override {
    if (std::exchange(slept_, false)) clear_event_fd(news_fd_.get());
    const std::size_t frames_before = events.arrived.size() + events.written.size();
    if (role_ == LinkRole::sender) {
      sender_.collect(events.written);
    } else {
      receiver_.collect(events);
    }
    const std::size_t received = receive_some(control_.get(), inbox_);
    events.control.insert(events.control.end(), inbox_.begin(), inbox_.begin() + received);
    // Only once nothing is left to read, as a failed send would hide the peer's last message.
    if (received < inbox_.size() && !unsent_.empty()) {
      unsent_.erase(unsent_.begin(),
                    unsent_.begin() + static_cast<std::ptrdiff_t>(send_some(control_.get(), unsent_)));
    }
    if (const auto failure = data_failure(); failure && Clock::now() >= failure->due) {
      std::rethrow_exception(failure->error);
    }
    return received > 0 || events.arrived.size() + events.written.size() > frames_before;
  }

  void plan_sleep(SleepPlan& plan) override {
    slept_ = true;
    plan.watch(control_.get(), unsent_.empty() ? POLLIN : POLLIN | POLLOUT);
    plan.watch(news_fd_.get());
    if (const auto failure = data_failure()) plan.no_later_than(failure->due);
  }

  LinkStatus status() const override {
    return {.transport = "tcp", .busy_s = sender_.busy_seconds() + receiver_.busy_seconds(), .peer = peer_};
  }

 private:
  struct DataFailure {
    std::exception_ptr error;
    TimePoint due;
  };

  void serve(int fd) noexcept {
    try {
      while (true) {
        if (role_ == LinkRole::sender ? sender_.send_next(fd) : receiver_.receive_next(fd)) tell_poller();
      }
    } catch (const LinkLost&) {
      note_failure(kLastMessageGrace);
    } catch (const std::exception&) {
      note_failure(Duration::zero());
    }
  }

  void tell_poller() { signal_event_fd(news_fd_.get()); }

  void note_failure(Duration grace) {
    {
      const std::scoped_lock lock(mutex_);
      if (!data_failure_) data_failure_ = {std::current_exception(), Clock::now() + grace};
    }
    tell_poller();
  }

  std::optional<DataFailure> data_failure() {
    const std::scoped_lock lock(mutex_);
    return data_failure_;
  }

  LinkRole role_;
  Duration timeout_;
  UniqueFd control_;
  std::vector<UniqueFd> data_;
  std::string peer_;
  const Ring* ring_ = nullptr;
  std::vector<std::byte> unsent_;
  std::array<std::byte, 16 * kKiB> inbox_{};
  ChunkSender sender_;
  ChunkReceiver receiver_;

  UniqueFd news_fd_ = make_event_fd();
  bool slept_ = false;
  std::mutex mutex_;
  std::optional<DataFailure> data_failure_;
  std::vector<std::jthread> threads_;
};

}  // namespace

std::unique_ptr<Link> make_tcp_link(const LinkOptions& options, UniqueFd control,
                                    std::vector<UniqueFd> data) {
  return std::make_unique<TcpLink>(options, std::move(control), std::move(data));
}

}  // namespace framewire
