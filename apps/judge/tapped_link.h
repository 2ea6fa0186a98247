#pragma once

#include <map>
#include <memory>

#include "pipeline/transport/link/link.h"
#include "pipeline/transport/protocol/codec.h"

namespace framewire::judge {

/// A link that keeps a copy of what comes over it, with the fields that a receiver passes over.
class TappedLink final : public Link {
 public:
  struct Frame {
    protocol::FrameHeader header;
    /// Whether any of the reserved bytes after an RDMA header is not zero.
    bool sets_reserved = false;
  };
  struct Heard {
    std::vector<protocol::Message> messages;
    std::vector<Frame> frames;
  };

  explicit TappedLink(std::unique_ptr<Link> inner) : inner_(std::move(inner)) {}

  /// What has come since the last call.
  Heard take_heard() { return std::exchange(heard_, {}); }
  bool is_lost() const { return is_lost_; }
  std::uint64_t credits_issued() const { return credits_issued_; }

  void attach(const Ring& ring, const LinkSetup& setup) override { inner_->attach(ring, setup); }
  ChecksumTerms use_checksums(ChecksumKind kind, bool in_place) override {
    return inner_->use_checksums(kind, in_place);
  }
  void send_control(std::span<const std::byte> bytes) override { inner_->send_control(bytes); }
  protocol::SlotAddress open_slot(std::uint64_t epoch, const protocol::Credit& credit) override;
  void close_slot(std::uint64_t credit) override { inner_->close_slot(credit); }
  void write_frame(const protocol::Credit& credit, const protocol::FrameHeader& header,
                   std::uint32_t source_slot) override {
    inner_->write_frame(credit, header, source_slot);
  }
  bool poll(LinkEvents& events) override;
  void plan_sleep(SleepPlan& plan) override { inner_->plan_sleep(plan); }
  LinkStatus status() const override { return inner_->status(); }

 private:
  void copy(std::span<const std::byte> control, std::span<const protocol::FrameHeader> arrived);

  std::unique_ptr<Link> inner_;
  /// Empty once the bytes have stopped making sense.
  std::optional<protocol::Decoder> decoder_{std::in_place};
  /// By credit, for an RDMA link.
  std::map<std::uint64_t, std::uint64_t> header_addresses_;
  Heard heard_;
  std::uint64_t credits_issued_ = 0;
  bool is_lost_ = false;
};

}  // namespace framewire::judge
