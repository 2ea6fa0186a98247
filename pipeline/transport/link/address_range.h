#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace framewire {

/// IP addresses that share their leading bits, such as 10.0.0.0/24.
class AddressRange {
 public:
  /// An address alone stands for itself. Throws an InputError.
  static AddressRange parse(std::string_view text);

  bool contains(const sockaddr& address) const;

 private:
  /// IPv4 addresses are kept as ::ffff:a.b.c.d, which is also how an IPv6 socket reports them.
  using Bytes = std::array<std::uint8_t, 16>;

  static Bytes from_ipv4(const void* address);

  Bytes first_{};
  unsigned bits_ = 0;
};

bool is_loopback(const sockaddr& address);

}  // namespace framewire
