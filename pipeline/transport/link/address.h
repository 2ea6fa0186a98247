#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace framewire {

/// `automatic` is RDMA where both ends have it, else TCP.
enum class Scheme : std::uint8_t { rdma, tcp, shm, automatic };

struct Address {
  Scheme scheme = Scheme::automatic;
  /// For shm://, the name.
  std::string host;
  std::uint16_t port = 0;

  /// Throws an InputError that shows the valid forms.
  static Address parse(std::string_view text);
};

std::string to_string(const Address& address);

}  // namespace framewire
