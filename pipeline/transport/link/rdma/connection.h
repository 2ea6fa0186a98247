#pragma once

#include <atomic>
#include <optional>
#include <span>

#include "pipeline/base/core/limits.h"
#include "pipeline/transport/link/connecting.h"
#include "pipeline/transport/link/rdma/handles.h"

namespace framewire::rdma {

inline constexpr std::uint32_t kSendDepth = 256;
/// A receive for every credit there can be, and more for messages: running out stalls the peer for 655 ms.
inline constexpr std::uint32_t kReceiveDepth = kMaxSlots + 128;

/// A copy of an rdma_cm event, which has been acknowledged.
struct CmEvent {
  rdma_cm_event_type type{};
  int status = 0;
  rdma_cm_id* id = nullptr;
  std::optional<Greeting> greeting;
};

/// Whoever asked for a connection has withdrawn the request.
class CallerLeft : public RunError {
 public:
  using RunError::RunError;
};

/// A channel that never blocks. Throws NoRdma on a host without RDMA.
EventChannel open_event_channel();
std::optional<CmEvent> next_event(rdma_event_channel* channel);

/// One reliable connection's queue pair and what it needs. Its protection domain is its own, so no key
/// from an earlier connection is valid on it.
class Connection {
 public:
  /// `id` knows its device, and reports to `channel`.
  Connection(EventChannel channel, CmId id);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  /// Disconnects and destroys the queue pair. The NIC touches no buffer afterwards.
  void fence();

  rdma_cm_id* id() const { return id_.get(); }
  ibv_pd* domain() const { return domain_.get(); }
  std::uint32_t largest_message() const;

  /// Whether sending may begin.
  bool established() const { return established_; }
  void mark_established();

  /// Fills `completions` as far as there are any, and returns those.
  std::span<ibv_wc> poll(std::span<ibv_wc> completions);
  /// Why the connection is over, if the connection manager or the device has said that it is.
  std::optional<std::string> check_events();
  /// The same, but it always asks, at the cost of system calls.
  std::optional<std::string> check_events_now();
  void plan_sleep(SleepPlan& plan);

 private:
  void take_completion_events();
  void take_device_events();
  void take_device_event(const ibv_async_event& event);

  EventChannel channel_;
  CmId id_;
  ProtectionDomain domain_;
  CompletionChannel completion_channel_;
  CompletionQueue completions_;
  CmQueuePair queue_pair_;

  bool established_ = false;
  bool armed_ = false;
  bool slept_ = false;
  TimePoint next_check_;
  std::optional<std::string> end_;
  /// A fatal ibv_event_type, or -1. Connections share a device's events, so another's poller may set it.
  std::atomic<int> device_fault_{-1};
};

}  // namespace framewire::rdma
