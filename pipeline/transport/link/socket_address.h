#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>
#include <vector>

#include "pipeline/transport/link/address.h"

namespace framewire {

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
};

/// The host's IP addresses, IPv4 first so that both ends of "localhost" agree. Never empty.
/// An unknown name is an InputError; a name server that does not answer is Unreachable.
std::vector<SocketAddress> resolve(const Address& address);

bool is_ip_address(const std::string& host);

/// Whether `host` is "localhost" or a loopback IP address. No name server is asked, so the answer is the same
/// on every host, and nobody else's to give.
bool names_loopback(const std::string& host);

/// The same, and "localhost" does resolve to loopback here.
bool stays_on_loopback(const Address& address);

bool is_wildcard(const sockaddr& address);

/// What to bind before dialling `address`, if it has a source.
std::optional<SocketAddress> source_of(const Address& address);
/// The error for a source that cannot be bound.
[[noreturn]] void throw_cannot_dial_from(const Address& address, int error);

/// The IP address, without its port.
std::string host_of(const sockaddr& address);

/// The error for a failed bind, with its remedy.
[[noreturn]] void throw_cannot_listen(const Address& address, int error);

}  // namespace framewire
