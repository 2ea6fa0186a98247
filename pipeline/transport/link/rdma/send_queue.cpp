#include "pipeline/transport/link/rdma/send_queue.h"

#include <endian.h>

#include <cstring>

#include "pipeline/transport/link/rdma/verbs_error.h"

namespace framewire::rdma {
namespace {

/// Messages have this much of the queue to themselves, so that frames never hold up a heartbeat's posting.
constexpr std::uint32_t kMessageRequests = 32;
constexpr std::uint32_t kFrameRequests = kSendDepth - kMessageRequests;

// A heartbeat still travels behind every write posted before it. So frames go in pieces, and no more are
// posted than the link has shown that it clears in this time.
constexpr std::chrono::milliseconds kLongestQueueDelay(100);
constexpr std::size_t kSmallestPiece = 64 * kKiB;
constexpr std::size_t kLargestPiece = 4 * kMiB;
constexpr std::size_t kMinByteBudget = 2 * kSmallestPiece;
constexpr std::size_t kMaxByteBudget = 256 * kMiB;

ibv_send_wr request_for(RequestKind kind, ibv_wr_opcode opcode, ibv_sge& local) {
  ibv_send_wr request{};
  request.wr_id = static_cast<std::uint64_t>(kind);
  request.opcode = opcode;
  request.sg_list = &local;
  request.num_sge = 1;
  request.send_flags = kind == RequestKind::header ? 0 : IBV_SEND_SIGNALED;
  return request;
}

}  // namespace

SendQueue::SendQueue(Connection& connection)
    : connection_(connection),
      largest_piece_(std::min<std::uint32_t>(kLargestPiece, connection.largest_message())),
      message_buffers_(connection.domain(), kMessageRequests * kMessageBufferBytes, 0),
      headers_(connection.domain(), kMaxSlots * sizeof(WireHeader), 0),
      byte_budget_(kMinByteBudget) {}

void SendQueue::add_message_bytes(std::span<const std::byte> bytes) {
  unsent_.insert(unsent_.end(), bytes.begin(), bytes.end());
}

void SendQueue::add_frame(const protocol::Credit& credit, const protocol::FrameHeader& header,
                          std::uint32_t source_slot, const std::byte* data, std::uint32_t local_key) {
  // Like the slot itself, its header is not used again before the frame's completion.
  headers_.buffer.as<WireHeader>()[source_slot] = {header};
  frames_.push_back(
      {credit.address, header.credit, header.id, source_slot, {address_of(data), header.length, local_key}});
  traces_.emplace_back("send", header.id);
  busy_.begin();
}

void SendQueue::post() {
  if (!connection_.established()) return;
  while (!unsent_.empty() && messages_in_queue_ < kMessageRequests) post_message();
  while (!frames_.empty() && frame_requests_in_queue_ + 2 <= kFrameRequests &&
         bytes_in_queue_ < byte_budget_) {
    post_piece();
  }
}

void SendQueue::post_message() {
  const std::size_t bytes = std::min(unsent_.size(), kMessageBufferBytes);
  const std::size_t offset = messages_posted_++ % kMessageRequests * kMessageBufferBytes;
  std::memcpy(message_buffers_.buffer.data() + offset, unsent_.data(), bytes);
  unsent_.erase(unsent_.begin(), unsent_.begin() + static_cast<std::ptrdiff_t>(bytes));
  ibv_sge local = message_buffers_.piece(offset, bytes);
  ibv_send_wr request = request_for(RequestKind::message, IBV_WR_SEND, local);
  post_list(request);
  posted_.push_back({1, 0, Clock::now(), std::nullopt});
  ++messages_in_queue_;
}

void SendQueue::post_piece() {
  Frame& frame = frames_.front();
  const auto most = static_cast<std::uint32_t>(std::min<std::size_t>(byte_budget_ / 2, largest_piece_));
  // The header goes first and names the last piece, which is small in case the link slows down meanwhile.
  std::uint32_t& last_bytes = headers_.buffer.as<WireHeader>()[frame.source_slot].last_write_bytes;
  ibv_sge piece = frame.unposted;
  if (!frame.started)
    last_bytes = piece.length <= most ? piece.length : std::min<std::uint32_t>(kSmallestPiece, most);
  if (piece.length > last_bytes) piece.length = std::min(piece.length - last_bytes, most);
  const bool last = piece.length == frame.unposted.length;
  ibv_send_wr data =
      request_for(RequestKind::frame, last ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE, piece);
  data.imm_data = htobe32(static_cast<std::uint32_t>(frame.id));
  data.wr.rdma = {frame.target.data, frame.target.data_key};

  ibv_sge header_piece = headers_.piece(frame.source_slot * sizeof(WireHeader), sizeof(WireHeader));
  ibv_send_wr header = request_for(RequestKind::header, IBV_WR_RDMA_WRITE, header_piece);
  header.wr.rdma = {frame.target.header, frame.target.header_key};
  header.next = &data;

  const bool first = !std::exchange(frame.started, true);
  post_list(first ? header : data);
  posted_.push_back(
      {first ? 2U : 1U, piece.length, Clock::now(), last ? std::optional(frame.credit) : std::nullopt});
  frame_requests_in_queue_ += posted_.back().requests;
  bytes_in_queue_ += piece.length;
  frame.unposted.addr += piece.length;
  frame.unposted.length -= piece.length;
  frame.target.data += piece.length;
  if (last) frames_.pop_front();
}

void SendQueue::post_list(ibv_send_wr& first) {
  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(connection_.id()->qp, &first, &refused)) {
    throw LinkLost(describe_error("ibv_post_send", error));
  }
}

void SendQueue::on_completion(std::vector<std::uint64_t>& written) {
  const Posted done = posted_.front();
  posted_.pop_front();
  const Duration taken = Clock::now() - done.time;
  round_trip_ = std::min(round_trip_, taken);
  if (done.frame_bytes == 0) {
    --messages_in_queue_;
    return;
  }
  frame_requests_in_queue_ -= done.requests;
  bytes_in_queue_ -= done.frame_bytes;
  const bool prompt = taken - round_trip_ < kLongestQueueDelay;
  byte_budget_ =
      std::clamp(prompt ? byte_budget_ + done.frame_bytes : byte_budget_ / 2, kMinByteBudget, kMaxByteBudget);
  if (done.ends_credit) {
    written.push_back(*done.ends_credit);
    traces_.pop_front();
    busy_.end();
  }
}

}  // namespace framewire::rdma
