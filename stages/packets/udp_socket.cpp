#include "stages/packets/udp_socket.h"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <linux/sock_diag.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <array>
#include <memory>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/text.h"
#include "pipeline/transport/link/address_range.h"
#include "pipeline/transport/link/socket_address.h"

namespace framewire::packets {
namespace {

struct Interface {
  std::string name;
  std::size_t mtu = 0;
};

/// The one that has that address. For a wildcard, the one with the largest MTU beyond loopback.
Interface interface_at(const sockaddr& address, int socket) {
  ifaddrs* list = nullptr;
  if (::getifaddrs(&list) != 0) return {};
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> owner(list, ::freeifaddrs);
  Interface widest;
  for (const ifaddrs* one = list; one != nullptr; one = one->ifa_next) {
    const sockaddr* own = one->ifa_addr;
    if (own == nullptr || (own->sa_family != AF_INET && own->sa_family != AF_INET6)) continue;
    if (is_wildcard(address) ? is_loopback(*own) : host_of(*own) != host_of(address)) continue;
    ifreq request{};
    std::string_view(one->ifa_name).copy(request.ifr_name, IFNAMSIZ - 1);
    if (::ioctl(socket, SIOCGIFMTU, &request) == 0 && std::cmp_greater(request.ifr_mtu, widest.mtu))
      widest = {one->ifa_name, static_cast<std::size_t>(request.ifr_mtu)};
  }
  return widest;
}

bool is_multicast(const sockaddr& address) {
  return AddressRange::parse("224.0.0.0/4").contains(address) ||
         AddressRange::parse("ff00::/8").contains(address);
}

}  // namespace

Address parse_udp_address(std::string_view text) {
  std::string_view rest = trimmed(text);
  if (lowercase(rest).starts_with("udp://")) rest.remove_prefix(std::string_view("udp://").size());
  try {
    if (rest.find("://") == std::string_view::npos) return Address::parse(rest);
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): its message names the other transports
  }
  throw InputError(fmt::format(
      "'{}' is no UDP address; write udp://host:port, with a port of 1 to 65535 and an IPv6 host in brackets",
      text));
}

std::string udp_text(const Address& address) { return "udp://" + to_string(address); }

UdpSocket::UdpSocket(Address address, std::size_t buffer_bytes) : address_(std::move(address)) {
  const SocketAddress own = resolve(address_).front();
  if (is_multicast(*own.get()))
    throw InputError(
        fmt::format("{} is a multicast group; have the packets sent to this host", udp_text(address_)));
  socket_ = UniqueFd(::socket(own.storage.ss_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket_) throw_cannot_listen(address_, errno);
  const auto bytes = static_cast<int>(buffer_bytes);
  // The first needs CAP_NET_ADMIN, and the second stops at net.core.rmem_max.
  if (::setsockopt(descriptor(), SOL_SOCKET, SO_RCVBUFFORCE, &bytes, sizeof bytes) != 0)
    ::setsockopt(descriptor(), SOL_SOCKET, SO_RCVBUF, &bytes, sizeof bytes);
  if (::bind(descriptor(), own.get(), own.length) != 0) throw_cannot_listen(address_, errno);
}

// The kernel doubles what is asked for, to allow for its own bookkeeping.
std::size_t UdpSocket::buffer_bytes() const { return memory_figure(SK_MEMINFO_RCVBUF) / 2; }

bool UdpSocket::is_half_full() const { return memory_figure(SK_MEMINFO_RMEM_ALLOC) > buffer_bytes(); }

std::uint32_t UdpSocket::take_drops() {
  const std::uint32_t before = std::exchange(drops_, memory_figure(SK_MEMINFO_DROPS));
  return drops_ - before;
}

std::string UdpSocket::mtu_warning(std::size_t datagram_bytes) const {
  constexpr std::size_t kJumboMtu = 9000;
  SocketAddress own;
  if (::getsockname(descriptor(), own.get(), &own.length) != 0) return {};
  const std::size_t needed = datagram_bytes + (own.storage.ss_family == AF_INET ? 28 : 48);
  const Interface interface = interface_at(*own.get(), descriptor());
  if (interface.mtu == 0 || interface.mtu >= needed) return {};
  return fmt::format(
      "{0} has an MTU of {1}, and the packets need {2}; run 'ip link set {0} mtu {3}', and allow as much on "
      "any switch",
      interface.name, interface.mtu, needed, std::max(needed, kJumboMtu));
}

std::uint32_t UdpSocket::memory_figure(std::size_t which) const {
  std::array<std::uint32_t, SK_MEMINFO_VARS> figures{};
  socklen_t length = sizeof figures;
  ::getsockopt(descriptor(), SOL_SOCKET, SO_MEMINFO, figures.data(), &length);
  return figures.at(which);
}

}  // namespace framewire::packets
