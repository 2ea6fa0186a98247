#pragma once

#include "pipeline/base/core/unique_fd.h"
#include "pipeline/transport/link/address.h"

namespace framewire::packets {

/// Throws an InputError that shows the valid form.
Address parse_udp_address(std::string_view text);
std::string udp_text(const Address& address);

/// A bound socket that never blocks.
class UdpSocket {
 public:
  /// Throws with the remedy if it cannot be bound.
  UdpSocket(Address address, std::size_t buffer_bytes);

  int descriptor() const { return socket_.get(); }
  const Address& address() const { return address_; }
  /// What the kernel has granted.
  std::size_t buffer_bytes() const;
  bool is_half_full() const;
  /// Those since the last call.
  std::uint32_t take_drops();
  /// With the remedy, if its interface cannot take datagrams of that size whole. Else empty.
  std::string mtu_warning(std::size_t datagram_bytes) const;

 private:
  std::uint32_t memory_figure(std::size_t which) const;

  Address address_;
  UniqueFd socket_;
  std::uint32_t drops_ = 0;
};

}  // namespace framewire::packets
