#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace framewire {

/// `automatic` is RDMA where both ends have it, else TCP.
enum class Scheme : std::uint8_t { rdma, tcp, shm, automatic };

struct Address {
  Scheme scheme = Scheme::automatic;
  /// For shm://, the name.
  std::string host;
  std::uint16_t port = 0;
  /// Which of this host's addresses to dial it from. Empty leaves that to the routing table.
  std::string source{};

  /// Throws an InputError that shows the valid forms.
  static Address parse(std::string_view text);
};

std::string to_string(const Address& address);
std::string to_string(const std::vector<Address>& addresses);

}  // namespace framewire
