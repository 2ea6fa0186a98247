#pragma once

#include <memory>
#include <vector>

#include "pipeline/transport/link/connecting.h"

namespace framewire {

/// Dials one address, or listens at some, by whichever transports they name.
class Rendezvous {
 public:
  struct Meeting {
    std::unique_ptr<Link> link;
    /// Set if it is TCP for want of RDMA.
    std::optional<Fallback> fallback{};
    /// How many the link holds, if the peer made it.
    std::size_t descriptors = 0;
    std::optional<bool> peer_takes_compressed{};
    bool tells_identity = false;
  };

  /// Listens at once, if this is the end that does.
  Rendezvous(LinkOptions options, std::string step);

  /// For the end that listens. Never blocks, and listens anew if its listener was lost.
  std::optional<Meeting> accept();
  void plan_sleep(SleepPlan& plan);
  /// For the end that connects: one attempt. Throws Unreachable if another is worth making.
  Meeting dial(const ConnectTimer& timer);

 private:
  /// One of the addresses that it listens at.
  struct Place {
    LinkOptions options;
    std::vector<std::unique_ptr<Listener>> listeners{};
    std::string why_not_rdma = "the peer connected by TCP";
  };

  static void listen(Place& place);
  std::optional<Meeting> accept_at(Place& place);
  Meeting dial_rdma_else_tcp(const ConnectTimer& timer);
  Meeting meeting(std::unique_ptr<Link> link, Scheme asked_for, const std::string& why_not_rdma = "") const;

  LinkOptions options_;
  std::string step_;
  std::vector<Place> places_;
};

}  // namespace framewire
