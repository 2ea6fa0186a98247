#pragma once

#include <memory>
#include <vector>

#include "pipeline/link/connecting.h"

namespace framewire {

/// Finds the peer, whichever end listens and whichever started first.
class Rendezvous {
 public:
  /// Listens at once, if this is the end that does.
  Rendezvous(LinkOptions options, std::string step, RunControl& control);

  /// The next connection, or null if the stream is stopping. Throws once `connect_timeout`, counted from
  /// construction, has passed.
  std::unique_ptr<Link> next();

 private:
  void listen();
  std::unique_ptr<Link> accept();
  std::unique_ptr<Link> dial();
  std::unique_ptr<Link> dial_rdma_else_tcp();
  Patience patience() const;
  void report_tcp_fallback(const std::string& reason);

  LinkOptions options_;
  std::string step_;
  RunControl& control_;
  std::shared_ptr<Waker> waker_;
  TimePoint deadline_;
  std::vector<std::unique_ptr<Listener>> listeners_;
  std::string why_not_rdma_ = "the peer connected by TCP";
  std::string last_answer_;
};

}  // namespace framewire
