#include "pipeline/transport/link/own_addresses.h"

#include <ifaddrs.h>

#include "pipeline/base/core/text.h"
#include "pipeline/transport/link/socket_address.h"

namespace framewire {
namespace {

/// So that the list fits a message.
constexpr std::size_t kMostOwnAddresses = 200;

std::vector<std::string> hosts_behind(const SocketAddress& bound) {
  if (!is_wildcard(*bound.get())) return {host_of(*bound.get())};
  ifaddrs* interfaces = nullptr;
  if (::getifaddrs(&interfaces) != 0) return {};
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> owner(interfaces, ::freeifaddrs);
  std::vector<std::string> hosts;
  for (const ifaddrs* one = interfaces; one != nullptr; one = one->ifa_next) {
    const int family = one->ifa_addr != nullptr ? one->ifa_addr->sa_family : AF_UNSPEC;
    if (family == AF_INET || family == bound.storage.ss_family) hosts.push_back(host_of(*one->ifa_addr));
  }
  return hosts;
}

}  // namespace

std::string own_addresses(const LinkOptions& options, const std::string& peer) {
  std::vector<std::string> found;
  for (Address address : options.addresses()) {
    for (std::string& host : hosts_behind(resolve(address).front())) {
      if ((names_loopback(host) && !names_loopback(peer)) || found.size() == kMostOwnAddresses) continue;
      address.host = std::move(host);
      found.push_back(to_string(address));
    }
  }
  return join(found, " ");
}

bool is_among(const Address& address, const std::string& addresses) try {
  const std::string host = host_of(*resolve(address).front().get());
  return std::ranges::any_of(split(addresses, ' '), [&](const std::string& text) {
    const Address own = Address::parse(text);
    const bool either = own.scheme == Scheme::automatic || address.scheme == Scheme::automatic;
    return own.host == host && own.port == address.port && (either || own.scheme == address.scheme);
  });
} catch (const std::runtime_error&) {
  // The address's own finder says what is wrong with it.
  return false;
}

}  // namespace framewire
