// Each verbs and rdma_cm object, with what the model must know of it.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <array>
#include <deque>
#include <thread>
#include <vector>

#include "pipeline/base/core/clock.h"
#include "tests/model/nic/event_queue.h"
#include "tests/model/nic/pcie_peer.h"

namespace framewire::model {

inline constexpr std::uint8_t kPort = 1;
/// The RoCE v2 entry for the port's IPv4 address. It is not the first, so a guessed index fails.
inline constexpr int kGidIndex = 3;
inline constexpr ibv_gid kGid{.raw = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1}};
/// The partition that rdma_cm joins. The first entry is of limited membership, so a guessed index fails.
inline constexpr std::uint16_t kPkeyIndex = 1;
/// In one queue of a queue pair.
inline constexpr int kMostRequests = 8192;

struct Context : ibv_context {
  EventQueue<ibv_async_event> events;
};

/// One allocation on a GPU.
struct GpuRange {
  PciePeer* gpu;
  std::byte* data;
  std::size_t bytes;
  bool copies_are_synchronous = false;
};

struct Export {
  ino_t inode;
  std::byte* start;
  std::size_t bytes;
};

struct Region : ibv_mr {
  std::uint64_t iova = 0;
  /// What `iova` stands for.
  std::byte* memory = nullptr;
  unsigned access = 0;
  /// Null for host memory.
  PciePeer* gpu = nullptr;

  std::byte* at(std::uint64_t address) const { return memory + (address - iova); }
};

/// Asynchronous events that the program has taken and not yet acknowledged.
struct TakenEvents {
  int count = 0;
  std::thread::id taker;
};

struct Qp;

struct Completion {
  ibv_wc entry;
  Qp* qp;
  /// For a send: polling this frees the slots of all requests up to this number.
  std::uint64_t frees_through = 0;
};

struct Cq : ibv_cq {
  std::deque<Completion> entries;
  bool armed = false;
  bool overrun = false;
  unsigned unacknowledged = 0;
  TakenEvents taken;
};

struct CompletionChannel : ibv_comp_channel {
  EventQueue<Cq*> events;
};

struct Send {
  std::uint64_t number = 0;
  ibv_send_wr request{};
  ibv_sge local{};
  std::vector<std::byte> inline_data;
  /// How a source in host memory began when it was posted.
  std::array<std::byte, 64> first_bytes{};

  bool is_inline() const { return (request.send_flags & IBV_SEND_INLINE) != 0; }
  bool is_read() const { return request.opcode == IBV_WR_RDMA_READ; }
  bool is_frame() const { return request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM; }
};

struct Receive {
  std::uint64_t wr_id;
  ibv_sge local;
};

struct Qp : ibv_qp {
  ibv_qp_cap capacity{};
  bool signals_all = false;
  unsigned remote_access = 0;
  bool may_read = false;
  ibv_ah_attr address{};
  Qp* peer = nullptr;
  bool announces_first_data = false;
  /// The n of 4.096 us x 2^n. The default is rdma_cm's on older kernels.
  std::uint8_t ack_timeout = 19;
  std::uint32_t expected_psn = 0;
  std::size_t mtu_bytes = 0;
  bool scatters_to_cqe = true;

  /// Every request that holds a slot. The first `executed` of them only wait to be polled.
  std::deque<Send> sends;
  std::size_t executed = 0;
  std::uint64_t posted = 0;
  std::deque<Receive> receives;
  std::vector<Completion> lagging;
  std::optional<TimePoint> stalled_since;
  TakenEvents taken;
};

struct Id : rdma_cm_id {
  enum class Phase {
    idle,
    bound,
    listening,
    resolved,
    routed,
    connecting,
    asked,
    accepted,
    connected,
    closed
  };

  Phase phase = Phase::idle;
  std::uint16_t service = 0;
  bool on_wildcard = false;
  /// An ID that was asked has its caller's, whatever is set on it or on its listener.
  std::uint8_t tos = 0;
  std::optional<std::uint8_t> ack_timeout;
  Id* peer = nullptr;
};

struct CmEvent : rdma_cm_event {
  std::array<std::byte, 196> private_bytes{};
};

struct CmChannel : rdma_event_channel {
  EventQueue<CmEvent> events;
};

}  // namespace framewire::model
