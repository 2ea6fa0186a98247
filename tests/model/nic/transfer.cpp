// One request's checks, and the movement of its bytes.
#include <algorithm>
#include <cstring>

#include "tests/model/nic/state.h"

namespace framewire::model {
namespace {

constexpr Result kLocalLength{IBV_WC_LOC_LEN_ERR, 0x68};
constexpr Result kLocalProtection{IBV_WC_LOC_PROT_ERR, 0x51};
constexpr Result kRemoteAccess{IBV_WC_REM_ACCESS_ERR, 0x88};
constexpr Result kRemoteOperation{IBV_WC_REM_OP_ERR, 0x89};
constexpr Result kInvalidRequest{IBV_WC_REM_INV_REQ_ERR, 0x8a};
constexpr Result kNotReady{IBV_WC_RNR_RETRY_EXC_ERR, 0x87};

/// One side of a transfer. A transfer of no bytes needs no region.
struct Place {
  const Region* region = nullptr;
  std::byte* data = nullptr;

  PciePeer* gpu() const { return region != nullptr ? region->gpu : nullptr; }
};

std::optional<Place> locate(const State& state, const ibv_sge& piece, const Qp& qp, unsigned access) {
  if (piece.length == 0) return Place{};
  const Region* region = state.region_for(piece, qp.pd, access);
  if (region == nullptr) return std::nullopt;
  return Place{region, region->at(piece.addr)};
}

Result broken(State& state, const char* rule, Result result) {
  state.break_rule(rule);
  return result;
}

void move_bytes(State& state, const Place& to, const Place& from, std::size_t bytes) {
  if (bytes == 0) return;
  const std::scoped_lock bus(state.bus);
  std::vector<std::byte> in_transit;
  std::span<const std::byte> payload(from.data, bytes);
  if (PciePeer* gpu = from.gpu()) {
    if ((from.region->access & IBV_ACCESS_RELAXED_ORDERING) == 0) gpu->land_writes();
    in_transit.resize(bytes);
    gpu->dma_read(from.data, in_transit);
    if (state.hardware.gpu_reads_are_corrupt) in_transit.back() = ~in_transit.back();
    payload = in_transit;
    state.counters.bytes_from_gpu += bytes;
  }
  if (to.gpu() == nullptr) {
    std::memmove(to.data, payload.data(), bytes);
  } else if (!state.hardware.gpu_writes_vanish) {
    to.gpu()->dma_write(to.data, payload);
    state.counters.bytes_to_gpu += bytes;
  }
}

void move_frame(State& state, Place to, Place from, std::size_t bytes) {
  using enum Hardware::StrayFrame::Fault;
  std::byte* const last = std::exchange(state.last_frame_at, to.data);
  const auto& stray = state.hardware.stray_frame;
  if (!stray || stray->index != state.counters.frames) return move_bytes(state, to, from, bytes);
  if (stray->fault == goes_to_the_last_slot) return move_bytes(state, {to.region, last}, from, bytes);
  if (stray->fault == short_by_a_word) return move_bytes(state, to, from, bytes - 8);
  constexpr std::size_t kFirstPiece = 5000;
  constexpr std::size_t kSecondAt = kFirstPiece + 4 * kKiB + 7;
  move_bytes(state, to, from, kFirstPiece);
  move_bytes(state, {to.region, to.data + kSecondAt}, {from.region, from.data + kSecondAt},
             bytes - kSecondAt);
}

void check_scatter(State& state, const Place& target, std::uint32_t bytes) {
  if (target.gpu() != nullptr && bytes <= kScatterToCqeBytes)
    state.break_rule("scatter-to-CQE made the CPU write GPU memory");
}

void consume_receive(State& state, Qp& target, const Send& send) {
  ibv_wc entry{.wr_id = target.receives.front().wr_id, .opcode = IBV_WC_RECV, .byte_len = send.local.length};
  if (send.is_frame()) {
    entry.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
    entry.imm_data = send.request.imm_data;
    entry.wc_flags = IBV_WC_WITH_IMM;
  }
  target.receives.pop_front();
  complete(state, target.recv_cq, {entry, &target});
  for (const Completion& late : target.lagging)
    state.counters.overtaken_completions += late.entry.opcode == IBV_WC_RDMA_WRITE ? 1 : 0;
  release_lagging(state, target);
}

std::optional<Place> locate_remote(const State& state, const Qp& target, const Send& send, unsigned access) {
  if ((target.remote_access & access) == 0) return std::nullopt;
  const auto& remote = send.request.wr.rdma;
  return locate(state, {remote.remote_addr, send.local.length, remote.rkey}, target, access);
}

Result read_remote(State& state, const Qp& qp, const Send& send, const Place& local) {
  if (!qp.may_read) return broken(state, "a READ was posted with max_rd_atomic at 0", kInvalidRequest);
  const auto remote = locate_remote(state, *qp.peer, send, IBV_ACCESS_REMOTE_READ);
  if (!remote) return broken(state, "a READ's rkey, domain, range or access is wrong", kRemoteAccess);
  if (remote->gpu() != nullptr && state.hardware.gpu_reads_fail) return kRemoteOperation;
  check_scatter(state, local, send.local.length);
  move_bytes(state, local, *remote, send.local.length);
  ++state.counters.rdma_reads;
  return {};
}

Result write_remote(State& state, Qp& target, const Send& send, const Place& local) {
  const auto remote = locate_remote(state, target, send, IBV_ACCESS_REMOTE_WRITE);
  if (!remote) return broken(state, "a WRITE's rkey, domain, range or access is wrong", kRemoteAccess);
  send.is_frame() ? move_frame(state, *remote, local, send.local.length)
                  : move_bytes(state, *remote, local, send.local.length);
  if (send.is_frame()) consume_receive(state, target, send);
  return {};
}

Result deliver_message(State& state, Qp& target, const Send& send, const Place& local) {
  const ibv_sge& buffer = target.receives.front().local;
  if (send.local.length > buffer.length)
    return broken(state, "a SEND is longer than the receive's buffer", kInvalidRequest);
  const auto remote = locate(state, buffer, target, IBV_ACCESS_LOCAL_WRITE);
  if (!remote) return broken(state, "a receive's lkey, domain, range or access is wrong", kRemoteOperation);
  check_scatter(state, *remote, send.local.length);
  move_bytes(state, *remote, local, send.local.length);
  consume_receive(state, target, send);
  return {};
}

}  // namespace

Result transfer(State& state, Qp& qp, const Send& send) {
  state.counters.longest_message = std::max(state.counters.longest_message, send.local.length);
  if (send.local.length > state.hardware.largest_message)
    return broken(state, "a message is longer than the port's max_msg_sz", kLocalLength);
  std::vector<std::byte> inline_data = send.inline_data;
  const auto local = send.is_inline()
                         ? Place{nullptr, inline_data.data()}
                         : locate(state, send.local, qp, send.is_read() ? IBV_ACCESS_LOCAL_WRITE : 0);
  if (!local) return broken(state, "a send's lkey, domain, range or access is wrong", kLocalProtection);
  if (send.is_read()) return read_remote(state, qp, send, *local);
  if (local->gpu() != nullptr && state.hardware.gpu_reads_fail) return kLocalProtection;
  const bool is_message = send.request.opcode == IBV_WR_SEND;
  // Hardware would retry, but after a delay that no stream can afford.
  if ((is_message || send.is_frame()) && qp.peer->receives.empty())
    return broken(state, "a message came before its receive was posted", kNotReady);
  return is_message ? deliver_message(state, *qp.peer, send, *local)
                    : write_remote(state, *qp.peer, send, *local);
}

}  // namespace framewire::model
