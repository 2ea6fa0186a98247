#pragma once

#include <list>
#include <optional>

#include "stages/packets/coverage.h"
#include "stages/packets/protocol.h"

namespace framewire::packets {

/// What an IP packet of either version carries for UDP.
struct IpPayload {
  /// The source's and then the destination's, of 4 or 16 bytes each.
  Bytes addresses;
  /// Fewer than `size` if the capture cut it short.
  Bytes bytes;
  std::size_t size = 0;
  // Of a fragment.
  std::uint32_t id = 0;
  std::size_t offset = 0;
  bool has_more = false;
};

/// Puts fragments together, in any order and in bounded memory.
class Fragments {
 public:
  /// Returns the whole, if that was its last fragment. It lasts until the next call.
  std::optional<Bytes> add(const IpPayload& fragment);

 private:
  struct Partial {
    std::vector<std::byte> addresses;
    std::uint32_t id = 0;
    std::uint64_t begun_at = 0;
    std::vector<std::byte> bytes{};
    Coverage coverage{};
    std::size_t covered = 0;
    std::optional<std::size_t> size{};
  };

  std::list<Partial>::iterator partial_of(const IpPayload& fragment);

  /// The newest first.
  std::list<Partial> partials_;
  std::vector<std::byte> whole_;
  std::uint64_t fragments_ = 0;
};

}  // namespace framewire::packets
