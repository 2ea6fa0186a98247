#pragma once

#include <array>
#include <deque>
#include <span>
#include <vector>

#include "pipeline/base/core/trace.h"
#include "pipeline/transport/link/rdma/connection.h"
#include "pipeline/transport/link/rdma/host_region.h"

namespace framewire::rdma {

/// The most that one SEND carries. Messages are a stream of bytes, and may span several.
inline constexpr std::size_t kMessageBufferBytes = 512;

/// Written to the receiver's host memory ahead of each frame.
struct WireHeader {
  protocol::FrameHeader frame;
  /// The length of the write that carries the immediate: the frame's, unless it is split.
  std::uint32_t last_write_bytes = 0;
  std::array<std::uint32_t, 3> reserved{};
};
static_assert(sizeof(WireHeader) == 64);

/// The low bits of a request's wr_id. A failed completion says nothing else of what it was.
enum class RequestKind : std::uint8_t { receive, message, header, frame };

/// Posts messages and frames without ever overfilling the queue pair's send queue.
class SendQueue {
 public:
  explicit SendQueue(Connection& connection);

  void add_message_bytes(std::span<const std::byte> bytes);
  void add_frame(const protocol::Credit& credit, const protocol::FrameHeader& header,
                 std::uint32_t source_slot, const std::byte* data, std::uint32_t local_key);
  /// Posts as much as there is room for.
  void post();
  /// For each successful send completion. Adds the credit if that was the end of a frame.
  void on_completion(std::vector<std::uint64_t>& written);

  double busy_seconds() const { return busy_.seconds(); }

 private:
  struct Frame {
    protocol::SlotAddress target;
    std::uint64_t credit = 0;
    std::uint64_t id = 0;
    std::uint32_t source_slot = 0;
    ibv_sge unposted{};
    bool started = false;
  };
  /// Requests that one signalled completion accounts for.
  struct Posted {
    std::uint32_t requests = 0;
    std::uint32_t frame_bytes = 0;  ///< 0 for a message
    TimePoint time;
    std::optional<std::uint64_t> ends_credit;
  };

  void post_message();
  void post_piece();
  void post_list(ibv_send_wr& first);

  Connection& connection_;
  std::uint32_t largest_piece_;
  HostRegion message_buffers_;
  HostRegion headers_;
  std::vector<std::byte> unsent_;
  std::deque<Frame> frames_;
  std::deque<Posted> posted_;
  std::deque<TraceRange> traces_;

  // Counted from our own completions alone: a credit can come before them, and frees no queue space.
  std::uint64_t messages_posted_ = 0;
  std::uint32_t messages_in_queue_ = 0;
  std::uint32_t frame_requests_in_queue_ = 0;
  std::size_t bytes_in_queue_ = 0;
  std::size_t byte_budget_;  // NOLINT(modernize-use-default-member-init): its constant is in the .cpp
  /// The least that a request has taken, which is distance and not a queue.
  Duration round_trip_ = Duration::max();
  BusyClock busy_;
};

}  // namespace framewire::rdma
