// What the three links share for making a connection.
#pragma once

#include <memory>
#include <optional>

#include "pipeline/base/core/run_control.h"
#include "pipeline/transport/link/link.h"

namespace framewire {

/// The first bytes on every connection, from the side that made it.
struct Greeting {
  static constexpr std::uint32_t kMagic = 0x4b4c5746;  // "FWLK"
  static constexpr std::uint16_t kVersion = 1;
  /// Shared memory only, from a receiver.
  static constexpr std::uint32_t kTakesCompressed = 1;
  /// A sender asks who the receiver is, and the reply says that it will be told.
  static constexpr std::uint32_t kIdentity = 2;

  std::uint32_t magic = kMagic;
  std::uint16_t version = kVersion;
  LinkRole role = LinkRole::sender;
  /// 1 if this end has a token, and so demands one.
  std::uint8_t has_token = 0;
  // TCP only: which connection of how many for frames (0 is control), and of which link.
  std::uint16_t index = 0;
  std::uint16_t connections = 0;
  std::uint32_t flags = 0;
  /// By RDMA, the ticket.
  std::uint64_t link_id = 0;

  static Greeting from(const LinkOptions& ours) {
    Greeting greeting{.role = ours.role, .has_token = static_cast<std::uint8_t>(ours.token ? 1 : 0)};
    const bool is_shm = ours.address.scheme == Scheme::shm;
    if (is_shm && ours.takes_compressed) greeting.flags = kTakesCompressed;
    if (!is_shm && ours.asks_identity) greeting.flags = kIdentity;
    return greeting;
  }
  static Greeting reply_to(const Greeting& theirs, const LinkOptions& ours) {
    Greeting reply = from(ours);
    reply.flags = ours.identity != 0 ? theirs.flags & kIdentity : 0;
    return reply;
  }
  bool has(std::uint32_t flag) const { return (flags & flag) != 0; }
  /// Why a peer that greets us so is of no use to us, if it is not.
  std::optional<std::string> objection(const LinkOptions& ours) const;
};
static_assert(sizeof(Greeting) == 24);

/// Nobody answers there yet. It is worth trying again.
class Unreachable : public RunError {
 public:
  using RunError::RunError;
};

/// A listener will never hear from anyone again, as when its device was removed.
class ListenerLost : public RunError {
 public:
  using RunError::RunError;
};

/// Bounds one attempt to connect.
class ConnectTimer {
 public:
  ConnectTimer(TimePoint deadline, const RunControl& control, Waker& waker)
      : allowed_(deadline - Clock::now()), deadline_(deadline), control_(control), waker_(waker) {}

  /// Blocks until `fd` is ready. Throws Unreachable at the deadline, or when the stream is stopping.
  void await(int fd, short events) const;
  int milliseconds_left() const;
  /// As long again, from now.
  ConnectTimer renewed() const { return {Clock::now() + allowed_, control_, waker_}; }

 private:
  Duration allowed_;
  TimePoint deadline_;
  const RunControl& control_;
  Waker& waker_;
};

/// Whether listening so would let other hosts in, with nobody having said who may connect.
bool is_open_to_strangers(const LinkOptions& options);

/// Why the peer at `address` may not connect, if so.
std::optional<std::string> objection_to_address(const sockaddr& address, const LinkOptions& options);

/// Logs that a connection was turned away.
void log_turned_away(const std::string& peer, const std::string& reason);

/// A link that a listener has made, or none.
struct Accepted {
  std::unique_ptr<Link> link;
  /// How many the link holds.
  std::size_t descriptors = 0;
};

/// Waits for peers without blocking. A peer that misbehaves is logged and turned away.
class Listener {
 public:
  virtual ~Listener() = default;
  /// A link, if one is ready.
  virtual Accepted poll() = 0;
  virtual void plan_sleep(SleepPlan& plan) = 0;
};

}  // namespace framewire
