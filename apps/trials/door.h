// How the trials' own sockets, which carry no link, keep to an Access. The side that connects sends a nonce
// and gets one. It then proves the token, and only after that does the side that listens.
#pragma once

#include <list>

#include "pipeline/link/accepting.h"
#include "pipeline/link/connecting.h"

namespace framewire::trials {

/// Each of the four messages.
struct Knock {
  static constexpr std::uint32_t kMagic = 0x52545746;  // "FWTR"

  std::uint32_t magic = kMagic;
  std::uint32_t has_token = 0;
  protocol::TokenBytes nonce_or_proof{};
};

/// Listens by TCP, or for shm:// on a local socket. A caller who is silent or wrong is logged and turned
/// away, and holds up no other.
class Door {
 public:
  explicit Door(const LinkOptions& options);

  /// The next caller who may come in, on a non-blocking socket. Throws if none has by `deadline`, or on
  /// SIGINT.
  UniqueFd admit(TimePoint deadline);

 private:
  struct Guest {
    UniqueFd socket;
    std::string name;
    TimePoint deadline;
    Knock heard{};
    std::size_t received = 0;
    /// The guest's and ours, once they have been exchanged.
    std::optional<std::array<protocol::TokenBytes, 2>> nonces{};
  };

  void take_caller();
  /// Returns whether the guest has proved itself. Throws a LinkLost that says why it never will.
  bool converse(Guest& guest) const;

  LinkOptions options_;
  UniqueFd listener_;
  Acceptor acceptor_{listener_.get()};
  std::list<Guest> guests_;
};

/// Connects to a Door, and returns a non-blocking socket. Throws Unreachable if it is worth trying again.
UniqueFd enter_door(const LinkOptions& options, const Patience& patience);

}  // namespace framewire::trials
