#include "pipeline/transport/link/checksum_link.h"

#include <fmt/core.h>

#include <array>

#include "pipeline/transport/link/checksum_queue.h"
#include "pipeline/transport/link/open_slots.h"

namespace framewire {
namespace {

using protocol::FrameHeader;

/// Up to here, the poller sums a frame in host memory sooner than it could wake another thread.
constexpr std::size_t kInlineBytes = 64 * kKiB;

/// What a frame's checksum has besides its blocks.
std::uint64_t stamp_sum(ChecksumKind kind, const FrameHeader& header) {
  if (kind != ChecksumKind::xxh3) return 0;
  const std::array<std::uint64_t, 3> stamp{header.id, static_cast<std::uint64_t>(header.time_ns),
                                           header.flags};
  return checksum_of_part(kind, std::as_bytes(std::span(stamp)), 0);
}

class ChecksumLink final : public Link {
 public:
  ChecksumLink(std::unique_ptr<Link> inner, LinkRole role, std::function<ChecksumKind()> agreed)
      : role_(role), agreed_(std::move(agreed)), inner_(std::move(inner)) {}

  void attach(const Ring& ring, const LinkSetup& setup) override {
    inner_->attach(ring, setup);
    ring_ = &ring;
    queue_.start(ring, setup.device);
  }

  void send_control(std::span<const std::byte> bytes) override { inner_->send_control(bytes); }

  protocol::SlotAddress open_slot(std::uint64_t epoch, const protocol::Credit& credit) override {
    agree();
    open_slots_.open(credit);
    if (auto& frame = verified_[credit.slot]) frame->next_credit = credit.number;
    return inner_->open_slot(epoch, credit);
  }

  void close_slot(std::uint64_t credit) override {
    open_slots_.close(credit);
    inner_->close_slot(credit);
  }

  void write_frame(const protocol::Credit& credit, const FrameHeader& header,
                   std::uint32_t source_slot) override {
    agree();
    if (kind_ == ChecksumKind::none) return inner_->write_frame(credit, header, source_slot);
    sum({credit, header, source_slot, kind_});
  }

  bool poll(LinkEvents& events) override {
    const std::vector<Job> done = queue_.take_done();
    for (const Job& job : done) on_summed(job);
    if (role_ == LinkRole::sender) return inner_->poll(events) || !done.empty();
    const bool moved = !lost_ && take_arrivals(events);
    if (!moved && rechecks_ == 0) judge_changed_frames();
    pass_on(events);
    // The frames that came before the link was lost are still good.
    if (lost_ && queue_.idle()) std::rethrow_exception(lost_);
    return moved || !done.empty();
  }

  void plan_sleep(SleepPlan& plan) override {
    if (!lost_) inner_->plan_sleep(plan);
    queue_.plan_sleep(plan);
  }

  LinkStatus status() const override { return inner_->status(); }

 private:
  using Job = ChecksumQueue::Job;

  /// The last sound frame in a slot.
  struct Verified {
    Job job;
    /// Once the steps are done with it.
    std::optional<std::uint64_t> next_credit{};
  };
  struct Arrived {
    FrameHeader header;
    bool intact;
  };

  void agree() {
    if (!agreed_) return;
    kind_ = std::exchange(agreed_, nullptr)();
    if (kind_ != ChecksumKind::none) terms_ = inner_->use_checksums(kind_, true);
    verified_.resize(ring_->slots());
  }

  bool take_arrivals(LinkEvents& events) {
    const std::size_t passed_on = events.arrived.size();
    bool moved = true;
    try {
      moved = inner_->poll(events);
    } catch (const LinkLost&) {
      lost_ = std::current_exception();
    } catch (const std::exception&) {
      events.arrived.resize(passed_on);
      throw;
    }
    terms_ = events.checksum_terms.value_or(terms_);
    unchecked_.assign(events.arrived.begin() + static_cast<std::ptrdiff_t>(passed_on), events.arrived.end());
    events.arrived.resize(passed_on);
    for (const FrameHeader& header : unchecked_) {
      last_credit_ = header.credit;
      sum({{}, header, open_slots_.use(header.credit), kind_});
    }
    return moved && !lost_;
  }

  void sum(Job job) {
    check_fits(job.header, *ring_);
    if (terms_.sums_blocks) return on_summed(job);
    // A short frame must not overtake a longer one that is being summed.
    if (ring_->memory() == Memory::gpu || job.header.length > kInlineBytes || !queue_.idle())
      return queue_.add(job);
    job.sum = checksum_of_part(kind_, {ring_->slot(job.slot), job.header.length}, 0);
    on_summed(job);
  }

  void on_summed(Job job) {
    const std::uint64_t checksum = job.sum + stamp_sum(kind_, job.header);
    if (role_ == LinkRole::sender) {
      job.header.checksum = checksum;
      return inner_->write_frame(job.credit, job.header, job.slot);
    }
    const bool intact = checksum == job.header.checksum;
    if (job.again) {
      --rechecks_;
      if (!intact) changed_.push_back(job);
      return;
    }
    arrived_.push_back({job.header, intact});
    if (!terms_.writes_may_stray) return;
    verified_[job.slot] = intact ? std::optional(Verified{job}) : std::nullopt;
    if (!intact) verify_again(job.header.id);
  }

  /// The bytes that a damaged frame lacks may have gone over another.
  void verify_again(std::uint64_t damaged_id) {
    if (ring_->partial()) {
      throw FramesLost(fmt::format(
          "a band of frame {} failed its checksum, and may have been written over other bands; 'framewire "
          "doctor' tests the path",
          damaged_id));
    }
    for (const std::optional<Verified>& frame : verified_) {
      if (!frame) continue;
      Job job = frame->job;
      job.again = true;
      ++rechecks_;
      queue_.add(job);
    }
  }

  /// Call when the link has reported all that has arrived, so that it is known which slots were due to
  /// change.
  void judge_changed_frames() {
    for (const Job& job : changed_) {
      const std::optional<Verified>& frame = verified_[job.slot];
      // One frame is on its way, and the first bytes of the next may overtake its completion.
      const std::uint64_t newest_written = terms_.frames_overtake ? UINT64_MAX - 1 : last_credit_ + 2;
      if (!frame || frame->job.header != job.header ||
          frame->next_credit.value_or(UINT64_MAX) <= newest_written)
        continue;
      throw FramesLost(fmt::format(
          "the sender wrote over frame {} after it was verified, so what the steps made of it may be wrong; "
          "check the addresses that it writes to",
          job.header.id));
    }
    changed_.clear();
  }

  void pass_on(LinkEvents& events) {
    if (rechecks_ > 0 || !changed_.empty()) return;
    for (const Arrived& frame : arrived_) {
      events.arrived.push_back(frame.header);
      if (!frame.intact) events.damaged.push_back(frame.header.credit);
    }
    arrived_.clear();
  }

  LinkRole role_;
  std::function<ChecksumKind()> agreed_;
  ChecksumKind kind_ = ChecksumKind::none;
  ChecksumTerms terms_;
  const Ring* ring_ = nullptr;
  std::unique_ptr<Link> inner_;

  // The receiver's.
  OpenSlots open_slots_;
  std::uint64_t last_credit_ = 0;
  std::vector<FrameHeader> unchecked_;
  std::vector<Arrived> arrived_;
  std::exception_ptr lost_;
  /// By slot.
  std::vector<std::optional<Verified>> verified_;
  std::size_t rechecks_ = 0;
  std::vector<Job> changed_;

  ChecksumQueue queue_;
};

}  // namespace

std::unique_ptr<Link> with_checksums(std::unique_ptr<Link> link, LinkRole role,
                                     std::function<ChecksumKind()> agreed) {
  return std::make_unique<ChecksumLink>(std::move(link), role, std::move(agreed));
}

}  // namespace framewire
