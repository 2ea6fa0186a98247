#include "pipeline/transport/link/socket_address.h"

#include <fmt/core.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "pipeline/base/core/text.h"
#include "pipeline/transport/link/connecting.h"

namespace framewire {

std::vector<SocketAddress> resolve(const Address& address) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error =
          ::getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found)) {
    const std::string message =
        fmt::format("cannot find the host '{}': {}", address.host, ::gai_strerror(error));
    if (error == EAI_AGAIN) throw Unreachable(message);
    throw InputError(message + "; check its spelling, or give its IP address");
  }
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owner(found, ::freeaddrinfo);
  std::vector<SocketAddress> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    SocketAddress& copy = addresses.emplace_back();
    std::memcpy(&copy.storage, entry->ai_addr, entry->ai_addrlen);
    copy.length = entry->ai_addrlen;
  }
  std::ranges::stable_partition(addresses, [](const auto& one) { return one.storage.ss_family == AF_INET; });
  return addresses;
}

bool is_ip_address(const std::string& host) {
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST;
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return false;
  ::freeaddrinfo(found);
  return true;
}

bool names_loopback(const std::string& host) {
  return lowercase(host) == "localhost" ||
         (is_ip_address(host) && is_loopback(*resolve({.host = host}).front().get()));
}

bool stays_on_loopback(const Address& address) {
  return names_loopback(address.host) && is_loopback(*resolve(address).front().get());
}

bool is_wildcard(const sockaddr& address) {
  const std::string host = host_of(address);
  return host == "0.0.0.0" || host == "::";
}

std::optional<SocketAddress> source_of(const Address& address) {
  if (address.source.empty()) return std::nullopt;
  return resolve({.host = address.source}).front();
}

void throw_cannot_dial_from(const Address& address, int error) {
  throw InputError(
      fmt::format("cannot dial {} from {}: {}; 'source_address' takes one of this host's own addresses, of "
                  "the same IP version",
                  to_string(address), address.source, errno_text(error)));
}

std::string host_of(const sockaddr& address) {
  std::array<char, NI_MAXHOST> host{};
  const socklen_t length = address.sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  ::getnameinfo(&address, length, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return host.data();
}

void throw_cannot_listen(const Address& address, int error) {
  const std::string message = fmt::format("cannot listen on {}: {}", to_string(address), errno_text(error));
  if (error == EADDRINUSE)
    throw RunError(message + "; stop the program that listens there, or choose another address");
  if (error == EADDRNOTAVAIL) throw InputError(message + "; 'listen' takes one of this host's own addresses");
  if (error == EACCES) throw InputError(message + "; choose a port from 1024 up");
  throw RunError(message);
}

}  // namespace framewire
