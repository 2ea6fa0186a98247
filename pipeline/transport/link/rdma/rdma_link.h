#pragma once

#include <optional>

#include "pipeline/transport/link/link.h"
#include "pipeline/transport/link/open_slots.h"
#include "pipeline/transport/link/rdma/connection.h"
#include "pipeline/transport/link/rdma/packet_watch.h"
#include "pipeline/transport/link/rdma/ring_registration.h"
#include "pipeline/transport/link/rdma/send_queue.h"
#include "pipeline/transport/link/rdma/slot_marks.h"

namespace framewire::rdma {

/// Messages travel by SEND, and frames by RDMA WRITE with the ID in the immediate.
class RdmaLink final : public Link {
 public:
  /// Posts every receive, so it must exist before the connection is made or accepted.
  RdmaLink(EventChannel channel, CmId id, LinkOptions options);
  ~RdmaLink() override { connection_.fence(); }

  Connection& connection() { return connection_; }

  void attach(const Ring& ring, const LinkSetup& setup) override;
  ChecksumTerms use_checksums(ChecksumKind kind, bool in_place) override;
  void send_control(std::span<const std::byte> bytes) override;
  protocol::SlotAddress open_slot(std::uint64_t epoch, const protocol::Credit& credit) override;
  void close_slot(std::uint64_t credit) override { open_slots_.close(credit); }
  void write_frame(const protocol::Credit& credit, const protocol::FrameHeader& header,
                   std::uint32_t source_slot) override;
  bool poll(LinkEvents& events) override;
  void plan_sleep(SleepPlan& plan) override;
  LinkStatus status() const override;

 private:
  void post_receive(std::uint64_t buffer);
  void take_completion(const ibv_wc& completion, LinkEvents& events);
  bool take_completions(LinkEvents& events);
  void take_frame(const ibv_wc& completion, LinkEvents& events);

  LinkOptions options_;
  Connection connection_;
  /// SENDs and immediates draw on one queue in order, so every receive has a buffer.
  HostRegion receive_buffers_;
  /// A WireHeader for each slot.
  HostRegion headers_;
  SendQueue send_queue_;
  PacketWatch packets_;
  std::unique_ptr<RingRegistration> registration_;
  std::unique_ptr<SlotMarks> marks_;
  bool has_checksums_ = false;
  /// The poller's own pointer, from its first credit on, unless there are checksums.
  SlotMarks* marks_in_use_ = nullptr;
  OpenSlots open_slots_;
  std::uint64_t epoch_ = 0;
};

}  // namespace framewire::rdma
