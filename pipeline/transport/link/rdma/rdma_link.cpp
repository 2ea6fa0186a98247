#include "pipeline/transport/link/rdma/rdma_link.h"

#include <endian.h>
#include <fmt/core.h>

#include <array>

#include "pipeline/transport/link/rdma/verbs_error.h"
#include "pipeline/transport/link/socket_address.h"

namespace framewire::rdma {
namespace {

constexpr unsigned kKindBits = 8;
constexpr std::size_t kCompletionsAtOnce = 32;

RequestKind kind_of(const ibv_wc& completion) { return static_cast<RequestKind>(completion.wr_id & 0xff); }

const char* operation_name(RequestKind kind) {
  constexpr std::array kNames{"a receive", "a SEND", "the RDMA WRITE of a frame's header",
                              "the RDMA WRITE of a frame"};
  return kNames.at(static_cast<std::size_t>(kind));
}

}  // namespace

RdmaLink::RdmaLink(EventChannel channel, CmId id, LinkOptions options)
    : options_(std::move(options)),
      connection_(std::move(channel), std::move(id)),
      receive_buffers_(connection_.domain(), kReceiveDepth * kMessageBufferBytes, IBV_ACCESS_LOCAL_WRITE),
      headers_(connection_.domain(), kMaxSlots * sizeof(WireHeader),
               IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE),
      send_queue_(connection_),
      packets_(options_.timeout) {
  for (std::uint64_t buffer = 0; buffer < kReceiveDepth; ++buffer) post_receive(buffer);
}

void RdmaLink::attach(const Ring& ring, const LinkSetup& setup) {
  registration_ = std::make_unique<RingRegistration>(connection_.id()->qp, ring, options_, setup);
  if (options_.role == LinkRole::receiver) marks_ = std::make_unique<SlotMarks>(ring, setup);
}

ChecksumTerms RdmaLink::use_checksums(ChecksumKind /*kind*/, bool in_place) {
  has_checksums_ = true;
  return {.writes_may_stray = in_place};
}

void RdmaLink::send_control(std::span<const std::byte> bytes) {
  if (marks_in_use_ != nullptr) marks_in_use_->set();
  send_queue_.add_message_bytes(bytes);
}

protocol::SlotAddress RdmaLink::open_slot(std::uint64_t epoch, const protocol::Credit& credit) {
  epoch_ = epoch;
  open_slots_.open(credit);
  if (!has_checksums_) marks_in_use_ = marks_.get();
  if (marks_in_use_ != nullptr) marks_in_use_->open(epoch, credit);
  return {address_of(registration_->ring().slot(credit.slot)),
          address_of(headers_.buffer.as<WireHeader>() + credit.slot), registration_->region().rkey,
          headers_.region->rkey};
}

void RdmaLink::write_frame(const protocol::Credit& credit, const protocol::FrameHeader& header,
                           std::uint32_t source_slot) {
  send_queue_.add_frame(credit, header, source_slot, registration_->ring().slot(source_slot),
                        registration_->region().lkey);
}

bool RdmaLink::poll(LinkEvents& events) {
  if (marks_in_use_ == nullptr) return take_completions(events);
  bool moved = false;
  try {
    moved = take_completions(events);
  } catch (const std::exception&) {
    marks_in_use_->check(events.arrived);
    throw;
  }
  marks_in_use_->check(events.arrived);
  return moved;
}

bool RdmaLink::take_completions(LinkEvents& events) {
  // Asked before the queue is read, so that what came before a disconnect is never missed.
  const std::optional<std::string> end = connection_.check_events();
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): filled by poll
  std::array<ibv_wc, kCompletionsAtOnce> space;
  const auto completions = connection_.poll(space);
  for (const ibv_wc& completion : completions) {
    if (completion.status == IBV_WC_WR_FLUSH_ERR) {
      // A flush is only a consequence. Its cause comes as an event, which may be newer than `end`.
      if (const auto cause = connection_.check_events_now()) throw LinkLost(*cause);
    }
    if (completion.status != IBV_WC_SUCCESS) {
      throw LinkLost(describe_completion(operation_name(kind_of(completion)), completion));
    }
    take_completion(completion, events);
  }
  if (end && completions.empty()) throw LinkLost(*end);
  if (!end) send_queue_.post();
  if (options_.role == LinkRole::receiver)
    events.movement = packets_.take_movement(connection_.id()->qp, Clock::now());
  return !completions.empty();
}

void RdmaLink::take_completion(const ibv_wc& completion, LinkEvents& events) {
  if (kind_of(completion) != RequestKind::receive) {
    send_queue_.on_completion(events.written);
    return;
  }
  const std::uint64_t buffer = completion.wr_id >> kKindBits;
  if (completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
    take_frame(completion, events);
    packets_.on_frame();
  } else {
    packets_.on_message();
    const std::byte* bytes = receive_buffers_.buffer.data() + buffer * kMessageBufferBytes;
    events.control.insert(events.control.end(), bytes, bytes + completion.byte_len);
  }
  post_receive(buffer);
}

void RdmaLink::take_frame(const ibv_wc& completion, LinkEvents& events) {
  // The completion has no address. Credits are used in order, so the frame is in the oldest open slot,
  // unless that one's credit is being returned: then its header is stale.
  const auto* headers = headers_.buffer.as<WireHeader>();
  const auto& open = open_slots_.entries();
  const auto used = std::ranges::find_if(open, [&](const OpenSlots::Entry& entry) {
    return headers[entry.slot].frame.credit == entry.credit && headers[entry.slot].frame.epoch == epoch_;
  });
  if (used == open.end())
    throw protocol::Violation(protocol::Rule::credits, "it wrote a frame without a credit");
  const std::uint32_t slot = open_slots_.use(used->credit);
  const WireHeader header = headers[slot];
  const std::uint32_t immediate = be32toh(completion.imm_data);
  if (immediate != static_cast<std::uint32_t>(header.frame.id)) {
    throw protocol::Violation(
        protocol::Rule::header,
        fmt::format("the immediate is {}, and the frame's header has ID {}", immediate, header.frame.id));
  }
  // The last write may be that of the header, which is longer than a small frame.
  const bool fits = completion.byte_len <= header.frame.length || completion.byte_len == sizeof header;
  if (completion.byte_len != header.last_write_bytes || !fits) {
    throw protocol::Violation(protocol::Rule::header,
                              fmt::format("a frame's last write has {} bytes, and its header says {} of {}",
                                          completion.byte_len, header.last_write_bytes, header.frame.length));
  }
  registration_->make_visible();
  marks_in_use_ != nullptr ? marks_in_use_->on_arrival(header.frame, slot)
                           : events.arrived.push_back(header.frame);
}

void RdmaLink::post_receive(std::uint64_t buffer) {
  ibv_sge piece = receive_buffers_.piece(buffer * kMessageBufferBytes, kMessageBufferBytes);
  ibv_recv_wr request{buffer << kKindBits | static_cast<std::uint64_t>(RequestKind::receive), nullptr, &piece,
                      1};
  ibv_recv_wr* refused = nullptr;
  if (const int error = ibv_post_recv(connection_.id()->qp, &request, &refused)) {
    throw LinkLost(describe_error("ibv_post_recv", error));
  }
}

void RdmaLink::plan_sleep(SleepPlan& plan) {
  connection_.plan_sleep(plan);
  if (options_.role == LinkRole::receiver) plan.no_later_than(packets_.next_look());
}

LinkStatus RdmaLink::status() const {
  return {"rdma", registration_ ? registration_->data_path() : "host", 0, send_queue_.busy_seconds(),
          host_of(*rdma_get_peer_addr(connection_.id()))};
}

}  // namespace framewire::rdma
