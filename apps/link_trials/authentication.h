// How the trials' own sockets, which carry no link, keep to an Access. The side that connects sends a nonce
// and gets one. It then proves the token, and only after that does the side that listens.
#pragma once

#include <list>

#include "pipeline/transport/link/accepting.h"
#include "pipeline/transport/link/connecting.h"

namespace framewire::trials {

/// Each of the four messages.
struct AuthMessage {
  static constexpr std::uint32_t kMagic = 0x52545746;  // "FWTR"

  std::uint32_t magic = kMagic;
  std::uint32_t has_token = 0;
  protocol::TokenBytes nonce_or_proof{};
};

/// Listens by TCP, or for shm:// on a local socket. A caller who is silent or wrong is logged and turned
/// away, and holds up no other.
class AuthenticatingListener {
 public:
  explicit AuthenticatingListener(const LinkOptions& options);

  /// The next caller who may come in, on a non-blocking socket. Throws if none has by `deadline`, or on
  /// SIGINT.
  UniqueFd admit(TimePoint deadline);
  /// The same without waiting. With no such caller yet, it adds to `plan`.
  UniqueFd poll(SleepPlan& plan);

 private:
  struct Client {
    UniqueFd socket;
    std::string name;
    TimePoint deadline;
    AuthMessage heard{};
    std::size_t received = 0;
    /// The client's and ours, once they have been exchanged.
    std::optional<std::array<protocol::TokenBytes, 2>> nonces{};
  };

  void take_caller();
  /// Returns whether the client has proved itself. Throws a LinkLost that says why it never will.
  bool converse(Client& client) const;

  LinkOptions options_;
  UniqueFd listener_;
  Acceptor acceptor_{listener_.get()};
  std::list<Client> clients_;
};

/// Connects to a AuthenticatingListener, and returns a non-blocking socket. Throws Unreachable if it is worth
/// trying again.
UniqueFd connect_authenticated(const LinkOptions& options, const ConnectTimer& timer);

}  // namespace framewire::trials
