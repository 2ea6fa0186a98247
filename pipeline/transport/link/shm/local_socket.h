#pragma once

#include <span>
#include <string>
#include <vector>

#include "pipeline/base/core/unique_fd.h"
#include "pipeline/transport/link/address.h"

namespace framewire {

/// A non-blocking connection between two processes of one user on one host. It carries whole packets,
/// and descriptors with them. Its name is abstract, so a killed process leaves nothing behind.
class LocalSocket {
 public:
  static LocalSocket listen(const Address& address);
  /// Throws Unreachable if nobody listens.
  static LocalSocket connect(const Address& address);
  /// For a connection that was accepted on one that listens.
  explicit LocalSocket(UniqueFd fd) : fd_(std::move(fd)) {}

  int fd() const { return fd_.get(); }
  UniqueFd release() && { return std::move(fd_); }
  /// Whether the peer runs as our user, or either of us as root. Abstract names have no permissions.
  bool peer_is_trusted() const;

  /// These throw LinkLost once the peer has gone. receive() is for a socket that is ready.
  template <class Packet>
  void send(const Packet& packet, const std::vector<int>& fds = {}) const {
    send_bytes(std::as_bytes(std::span(&packet, 1)), fds);
  }
  template <class Packet>
  Packet receive(std::vector<UniqueFd>* fds = nullptr) const {
    Packet packet{};
    receive_bytes(std::as_writable_bytes(std::span(&packet, 1)), fds);
    return packet;
  }

 private:
  void send_bytes(std::span<const std::byte> bytes, const std::vector<int>& fds) const;
  void receive_bytes(std::span<std::byte> bytes, std::vector<UniqueFd>* fds) const;

  UniqueFd fd_;
};

}  // namespace framewire
