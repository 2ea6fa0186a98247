#pragma once

#include <netinet/in.h>

#include <optional>

#include "stages/packets/capture/fragments.h"

namespace framewire::packets {

struct CapturedDatagram {
  /// Fewer than `size` if the capture cut it short. They last until the next one is found.
  Bytes bytes;
  std::size_t size = 0;
  /// Or a sockaddr_in.
  sockaddr_in6 from{};
  /// The one that it was sent to.
  std::uint16_t port = 0;
  std::int64_t time_ns = 0;
};

/// Finds the UDP datagrams in a capture's records, and passes over all else.
class DatagramFinder {
 public:
  /// Of libpcap's DLT_ numbers.
  static bool knows(int link_type);

  explicit DatagramFinder(int link_type) : link_type_(link_type) {}

  std::optional<CapturedDatagram> find(Bytes record);

 private:
  int link_type_;
  Fragments fragments_;
};

}  // namespace framewire::packets
