#include "stages/packets/capture/datagram_finder.h"

#include <net/ethernet.h>
#include <pcap/dlt.h>

#include <array>
#include <cstring>

namespace framewire::packets {
namespace {

constexpr std::size_t kUdpHeaderBytes = 8;

struct LinkLayer {
  int type = 0;
  std::size_t header_bytes = 0;
  /// Where it has an EtherType. Without one, what follows is told by its IP version.
  std::optional<std::size_t> ether_type_at{};
};

constexpr std::array<LinkLayer, 8> kLinkLayers{{{DLT_EN10MB, 14, 12},
                                                {DLT_LINUX_SLL, 16, 14},
                                                {DLT_LINUX_SLL2, 20, 0},
                                                {DLT_NULL, 4},
                                                {DLT_LOOP, 4},
                                                {DLT_RAW},
                                                {DLT_IPV4},
                                                {DLT_IPV6}}};

/// In network order, and 0 past the end.
std::uint32_t number_at(Bytes bytes, std::size_t offset, std::size_t width) {
  std::uint32_t number = 0;
  if (offset + width > bytes.size()) return 0;
  for (const std::byte byte : bytes.subspan(offset, width))
    number = number << 8 | std::to_integer<std::uint32_t>(byte);
  return number;
}

/// As much of that part as there is.
Bytes within(Bytes bytes, std::size_t offset, std::size_t count = SIZE_MAX) {
  bytes = bytes.subspan(std::min(offset, bytes.size()));
  return bytes.first(std::min(count, bytes.size()));
}

/// Empty if the record has none.
Bytes ip_packet_in(Bytes record, const LinkLayer& link) {
  constexpr std::array<std::uint32_t, 3> kVlanTags{ETHERTYPE_VLAN, ETH_P_8021AD, ETH_P_QINQ1};
  Bytes rest = within(record, link.header_bytes);
  if (!link.ether_type_at) return rest;
  std::uint32_t type = number_at(record, *link.ether_type_at, 2);
  for (; std::ranges::count(kVlanTags, type) > 0; rest = within(rest, 4)) type = number_at(rest, 2, 2);
  return type == ETHERTYPE_IP || type == ETHERTYPE_IPV6 ? rest : Bytes();
}

std::optional<IpPayload> ipv4_payload(Bytes packet) {
  constexpr std::size_t kLeastHeader = 20;
  const std::size_t header = (number_at(packet, 0, 1) & 0xF) * 4;
  const std::size_t total = number_at(packet, 2, 2);
  if (header < kLeastHeader || packet.size() < header || total < header ||
      number_at(packet, 9, 1) != IPPROTO_UDP)
    return std::nullopt;
  const std::uint32_t fragment = number_at(packet, 6, 2);
  return IpPayload{.addresses = packet.subspan(12, 8),
                   .bytes = within(packet, header, total - header),
                   .size = total - header,
                   .id = number_at(packet, 4, 2),
                   .offset = (fragment & 0x1FFF) * 8,
                   .has_more = (fragment & 0x2000) != 0};
}

std::optional<IpPayload> ipv6_payload(Bytes packet) {
  constexpr std::size_t kHeader = 40;
  if (packet.size() < kHeader) return std::nullopt;
  IpPayload payload{.addresses = packet.subspan(8, 32), .bytes = {}, .size = number_at(packet, 4, 2)};
  payload.bytes = within(packet, kHeader, payload.size);
  for (std::uint32_t next = number_at(packet, 6, 1); next != IPPROTO_UDP;) {
    const bool is_option = next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING || next == IPPROTO_DSTOPTS;
    const std::size_t length = is_option ? (number_at(payload.bytes, 1, 1) + 1) * 8 : 8;
    if ((!is_option && next != IPPROTO_FRAGMENT) || length > payload.bytes.size()) return std::nullopt;
    if (next == IPPROTO_FRAGMENT) {
      const std::uint32_t fragment = number_at(payload.bytes, 2, 2);
      payload.offset = fragment & 0xFFF8;
      payload.has_more = (fragment & 1) != 0;
      payload.id = number_at(payload.bytes, 4, 4);
    }
    next = number_at(payload.bytes, 0, 1);
    payload.bytes = payload.bytes.subspan(length);
    payload.size -= length;
  }
  return payload;
}

bool has_good_checksum(Bytes addresses, Bytes udp) {
  if (number_at(udp, 6, 2) == 0) return true;
  std::uint64_t sum = IPPROTO_UDP + udp.size();
  for (const Bytes bytes : {addresses, udp}) {
    for (std::size_t i = 0; i < bytes.size(); ++i)
      sum += std::to_integer<std::uint64_t>(bytes[i]) << (i % 2 == 0 ? 8 : 0);
  }
  return sum % UINT16_MAX == 0;
}

sockaddr_in6 source_in(Bytes addresses) {
  sockaddr_in6 source{};
  if (addresses.size() == 2 * sizeof source.sin6_addr) {
    source.sin6_family = AF_INET6;
    std::memcpy(&source.sin6_addr, addresses.data(), sizeof source.sin6_addr);
    return source;
  }
  sockaddr_in ipv4{};
  ipv4.sin_family = AF_INET;
  std::memcpy(&ipv4.sin_addr, addresses.data(), sizeof ipv4.sin_addr);
  std::memcpy(&source, &ipv4, sizeof ipv4);
  return source;
}

}  // namespace

bool DatagramFinder::knows(int link_type) {
  return std::ranges::count(kLinkLayers, link_type, &LinkLayer::type) > 0;
}

std::optional<CapturedDatagram> DatagramFinder::find(Bytes record) {
  const Bytes packet = ip_packet_in(record, *std::ranges::find(kLinkLayers, link_type_, &LinkLayer::type));
  const std::uint32_t version = number_at(packet, 0, 1) >> 4;
  if (version != 4 && version != 6) return std::nullopt;
  std::optional<IpPayload> ip = version == 4 ? ipv4_payload(packet) : ipv6_payload(packet);
  if (!ip) return std::nullopt;
  const bool is_cut = ip->bytes.size() < ip->size;
  if (is_cut && ip->offset > 0) return std::nullopt;
  if (!is_cut && (ip->has_more || ip->offset > 0)) {
    std::optional<Bytes> whole = fragments_.add(*ip);
    // Then two datagrams had one ID, and this fragment begins the second. The checksums of datagrams that are
    // not in fragments are often left to the NIC, and wrong in a capture.
    if (whole && !has_good_checksum(ip->addresses, *whole)) whole = fragments_.add(*ip);
    if (!whole) return std::nullopt;
    ip->bytes = *whole;
  }
  const std::size_t length = number_at(ip->bytes, 4, 2);
  if (ip->bytes.size() < kUdpHeaderBytes || length < kUdpHeaderBytes ||
      (!is_cut && length > ip->bytes.size()))
    return std::nullopt;
  return CapturedDatagram{.bytes = within(ip->bytes, kUdpHeaderBytes, length - kUdpHeaderBytes),
                          .size = length - kUdpHeaderBytes,
                          .from = source_in(ip->addresses),
                          .port = static_cast<std::uint16_t>(number_at(ip->bytes, 2, 2))};
}

}  // namespace framewire::packets
