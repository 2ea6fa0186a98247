#pragma once

#include <span>
#include <string>

#include "pipeline/transport/link/rdma/handles.h"

namespace framewire::rdma {

/// The RoCE v2 GID of an IPv4 or IPv6 address. Throws an InputError for any other text.
ibv_gid gid_of(const std::string& address);

/// A queue pair that only receives, from one peer, and is set up without the connection manager.
class BareQueuePair {
 public:
  struct Peer {
    std::string address;
    std::uint32_t qp_number = 0;
    /// Of its first packet.
    std::uint32_t psn = 0;
    /// 0 for the port's.
    std::uint32_t mtu = 0;
  };

  /// On the port that has `address`. It holds up to `receives`, if the device allows so many.
  BareQueuePair(const std::string& address, bool reliable, std::size_t receives);

  /// Returns false if the peer's Ethernet address cannot be found yet.
  bool connect(const Peer& peer);

  /// Ends all traffic, so that regions of its domain can go.
  void close() { queue_pair_.reset(); }

  ibv_qp* get() const { return queue_pair_.get(); }
  std::uint32_t depth() const { return depth_; }
  std::uint32_t mtu() const { return mtu_; }

  /// With an empty `buffer`, for a write's immediate.
  void post_receive(ibv_sge buffer = {});
  std::span<ibv_wc> poll(std::span<ibv_wc> completions);
  /// The descriptor that a completion will make readable, or -1 if the queue needs another look first.
  int prepare_to_sleep();
  /// What the device has said against the queue pair, if anything.
  std::string fault();

 private:
  void open_port(const std::string& address);

  Handle<ibv_context, ibv_close_device> context_;
  ibv_gid_entry source_{};
  std::uint32_t depth_ = 0;
  std::uint32_t mtu_ = 0;
  ProtectionDomain domain_;
  CompletionChannel channel_;
  CompletionQueue completions_;
  QueuePair queue_pair_;
  bool armed_ = false;
};

}  // namespace framewire::rdma
