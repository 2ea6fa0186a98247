#include "pipeline/transport/link/address_range.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <cstring>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/text.h"

namespace framewire {

AddressRange::Bytes AddressRange::from_ipv4(const void* address) {
  Bytes bytes{};
  bytes[10] = bytes[11] = UINT8_MAX;
  std::memcpy(&bytes[12], address, sizeof(in_addr));
  return bytes;
}

AddressRange AddressRange::parse(std::string_view text) {
  const std::size_t slash = text.find('/');
  const std::string host(trimmed(text.substr(0, slash)));
  AddressRange range;
  in_addr ipv4{};
  const bool is_ipv4 = ::inet_pton(AF_INET, host.c_str(), &ipv4) == 1;
  const std::int64_t width = is_ipv4 ? 32 : 128;
  const std::int64_t bits =
      slash == std::string_view::npos ? width : parse_integer(text.substr(slash + 1)).value_or(-1);
  if (bits < 0 || bits > width ||
      (!is_ipv4 && ::inet_pton(AF_INET6, host.c_str(), range.first_.data()) != 1)) {
    throw InputError(
        fmt::format("'{}' is no IP address or range; write such as 10.0.0.7, 10.0.0.0/24 or fd00::/8", text));
  }
  if (is_ipv4) range.first_ = from_ipv4(&ipv4);
  // 0.0.0.0/0 is how "anyone" is written, so it takes in IPv6 too.
  range.bits_ = bits == 0 ? 0 : static_cast<unsigned>(128 - width + bits);
  return range;
}

bool AddressRange::contains(const sockaddr& address) const {
  Bytes bytes{};
  if (address.sa_family == AF_INET) {
    bytes = from_ipv4(&reinterpret_cast<const sockaddr_in&>(address).sin_addr);
  } else if (address.sa_family == AF_INET6) {
    std::memcpy(bytes.data(), &reinterpret_cast<const sockaddr_in6&>(address).sin6_addr, bytes.size());
  } else {
    return false;
  }
  for (unsigned bit = 0; bit < bits_; ++bit) {
    if (((bytes.at(bit / 8) ^ first_.at(bit / 8)) & 0x80U >> bit % 8) != 0) return false;
  }
  return true;
}

bool is_loopback(const sockaddr& address) {
  return AddressRange::parse("127.0.0.0/8").contains(address) || AddressRange::parse("::1").contains(address);
}

}  // namespace framewire
