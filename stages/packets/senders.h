#pragma once

#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "pipeline/transport/link/address_range.h"

namespace framewire::packets {

/// Who may send. With no ranges, anyone.
class Senders {
 public:
  explicit Senders(std::vector<AddressRange> allowed) : allowed_(std::move(allowed)) {}

  bool allows_anyone() const { return allowed_.empty(); }

  /// `address` may be null if it allows anyone.
  bool allows(const sockaddr* address) {
    if (allows_anyone()) return true;
    const std::size_t length = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    if (std::memcmp(address, known_.data(), length) == 0) return true;
    if (std::ranges::none_of(allowed_, [&](const AddressRange& range) { return range.contains(*address); }))
      return false;
    std::memcpy(known_.data(), address, length);
    return true;
  }

  static constexpr const char* kFault = "is from an address that 'allow' does not list";

 private:
  std::vector<AddressRange> allowed_;
  /// The last that was allowed. A batch is mostly one sender's.
  std::array<std::byte, sizeof(sockaddr_in6)> known_{};
};

}  // namespace framewire::packets
