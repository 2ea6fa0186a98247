#pragma once

#include <nlohmann/json_fwd.hpp>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "apps/link_trials/access.h"
#include "pipeline/base/core/unique_fd.h"
#include "pipeline/transport/link/address.h"

namespace framewire::trials {

/// The connection on which two sides agree on trials: for shm:// a local socket, else TCP on the port
/// after the address's. It carries JSON, each value after its length.
class Channel {
 public:
  /// `socket` is one that an AuthenticatingListener has admitted.
  explicit Channel(UniqueFd socket);
  /// Waits for a peer that `access` admits, for as long as it takes.
  static Channel accept(const Address& address, const Access& access);
  static Channel connect(const Address& address, const Access& access);

  void send(const nlohmann::ordered_json& message) const;
  /// Throws a RunError if the peer has gone, sent an error, or takes longer than any trial can.
  nlohmann::ordered_json receive() const;

  /// Tells the peer that it may go on, with any numbers that it needs for that.
  void send_step(const std::vector<std::uint64_t>& numbers = {}) const;
  std::vector<std::uint64_t> await_step() const;

  /// How long the trials are that the peer is to answer for.
  void allow_seconds(double seconds) { allowance_s_ = seconds; }

 private:
  UniqueFd socket_;
  double allowance_s_ = 0;
};

/// Where, and for whom, the channel of the trials at `address` is.
LinkOptions channel_options(const Address& address, const Access& access);

/// Where the trials at `address` have their links: out on the second port after it, and back on the
/// channel's. Not at `address` itself, since a trial would take the frames of a `send` that is waiting for
/// its receiver.
std::array<std::string, 2> link_addresses(const Address& address);

/// `address` with its port raised by `steps`. Throws an InputError if there is no such port.
Address with_later_port(Address address, unsigned steps);

}  // namespace framewire::trials
