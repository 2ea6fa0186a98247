// What every listening socket needs so that callers cannot use up the process's descriptors.
#pragma once

#include "pipeline/base/core/waker.h"
#include "pipeline/transport/link/socket_address.h"

namespace framewire {

/// How many descriptors one queue of callers may hold: a sixteenth of the process's limit. A node has a
/// handful of such queues, so about half is always left for its streams.
std::size_t descriptors_for_callers();

/// Takes connections from a non-blocking listening socket, which it does not own.
class Acceptor {
 public:
  explicit Acceptor(int listener) : listener_(listener) {}

  /// A non-blocking connection, or none. Never throws: a caller for whom there is no room stays in the queue.
  UniqueFd accept(SocketAddress& peer);
  void plan_sleep(SleepPlan& plan) const;

 private:
  int listener_;
  /// A caller who cannot be taken keeps the socket readable, so watching it would spin.
  TimePoint resting_until_;
};

}  // namespace framewire
