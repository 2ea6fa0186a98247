#include "pipeline/transport/link/staging_link.h"

#include <fmt/core.h>

#include <deque>

#include "pipeline/transport/link/copy_queue.h"
#include "pipeline/transport/link/open_slots.h"

namespace framewire {
namespace {

using protocol::Credit;
using protocol::FrameHeader;

class StagingLink final : public Link {
 public:
  StagingLink(std::unique_ptr<Link> inner, const LinkOptions& options)
      : role_(options.role), gpudirect_(options.gpudirect), inner_(std::move(inner)) {}

  void attach(const Ring& ring, const LinkSetup& setup) override {
    try {
      inner_->attach(ring, setup);
      return;
    } catch (const NoDirectPath& error) {
      if (gpudirect_ == GpuDirect::require) {
        throw RunError(fmt::format("gpudirect is 'require', but {}. Remedy: {}", error.what(), error.remedy));
      }
      if (!error.wanted.empty()) {
        setup.report_fallback({"", "data_path", error.wanted, "staged", error.what(), error.remedy});
      }
    }
    ring_ = &ring;
    staging_ = setup.device.allocate_ring(ring.frame_bytes(), ring.slots(), Memory::pinned,
                                          /*shareable=*/role_ == LinkRole::sender);
    copies_ = std::make_unique<CopyQueue>(setup.device, ring, "stage");
    inner_->attach(staging_, setup);
  }

  ChecksumTerms use_checksums(ChecksumKind kind, bool in_place) override {
    return inner_->use_checksums(kind, in_place && !copies_);
  }

  void send_control(std::span<const std::byte> bytes) override { inner_->send_control(bytes); }

  protocol::SlotAddress open_slot(std::uint64_t epoch, const Credit& credit) override {
    staged_ = copies_ != nullptr;
    if (staged_) open_slots_.open(credit);
    return inner_->open_slot(epoch, credit);
  }

  void close_slot(std::uint64_t credit) override {
    open_slots_.close(credit);
    inner_->close_slot(credit);
  }

  void write_frame(const Credit& credit, const FrameHeader& header, std::uint32_t source_slot) override {
    staged_ = copies_ != nullptr;
    if (!staged_) {
      inner_->write_frame(credit, header, source_slot);
      return;
    }
    copies_->add(staging_.slot(source_slot), ring_->slot(source_slot), header);
    copying_.push_back({credit, header, source_slot});
  }

  bool poll(LinkEvents& events) override {
    if (!staged_) return inner_->poll(events);
    const std::size_t done = copies_->poll();
    for (std::size_t i = 0; i < done; ++i) pass_on_oldest(events);
    return poll_holding_back(*inner_, events, [this](const FrameHeader& header) { copy_to_gpu(header); }) ||
           done > 0;
  }

  void plan_sleep(SleepPlan& plan) override {
    inner_->plan_sleep(plan);
    if (staged_) copies_->plan_sleep(plan);
  }

  LinkStatus status() const override {
    LinkStatus status = inner_->status();
    if (copies_) {
      status.data_path = "staged";
      status.staged_bytes = staged_bytes_;
      status.busy_s = std::max(status.busy_s, copies_->busy_seconds());
    }
    return status;
  }

 private:
  struct Copying {
    Credit credit;
    FrameHeader header;
    std::uint32_t slot;
  };

  void copy_to_gpu(const FrameHeader& header) {
    const std::uint32_t slot = open_slots_.use(header.credit);
    copies_->add(ring_->slot(slot), staging_.slot(slot), header);
    copying_.push_back({{}, header, slot});
  }

  void pass_on_oldest(LinkEvents& events) {
    const Copying frame = copying_.front();
    copying_.pop_front();
    staged_bytes_ += frame.header.length;
    if (role_ == LinkRole::sender) {
      inner_->write_frame(frame.credit, frame.header, frame.slot);
    } else {
      events.arrived.push_back(frame.header);
    }
  }

  LinkRole role_;
  GpuDirect gpudirect_;
  const Ring* ring_ = nullptr;
  Ring staging_;  // outlives the two that read and write it
  std::unique_ptr<CopyQueue> copies_;
  std::unique_ptr<Link> inner_;

  /// The poller's own record that attach() is over and chose staging.
  bool staged_ = false;
  OpenSlots open_slots_;
  std::deque<Copying> copying_;
  std::uint64_t staged_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Link> with_staging(std::unique_ptr<Link> link, const LinkOptions& options) {
  return std::make_unique<StagingLink>(std::move(link), options);
}

}  // namespace framewire
