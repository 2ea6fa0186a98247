#pragma once

#include "apps/simulator/jungfrau.h"
#include "apps/simulator/pacer.h"
#include "pipeline/base/core/unique_fd.h"
#include "pipeline/transport/link/socket_address.h"

namespace framewire::simulator {

/// Sends a detector's frames as its modules' UDP packets, whether or not anything listens. They are spread
/// over a frame's time, so that a receiver with a small socket buffer loses none.
class JungfrauSender {
 public:
  /// The ports follow each other from that of `first`, with one or two for each module.
  JungfrauSender(const Jungfrau& detector, Address first, std::uint32_t ports_each);

  /// Such as "udp://127.0.0.1:50001 to 50004".
  std::string destinations() const;
  /// One acquisition, with those frame numbers. Returns how many frames it sent: it stops only between two.
  std::uint64_t send(Range numbers, double rate, const StopTest& stopped);

 private:
  void send_frame(std::uint64_t index, std::uint64_t number, double rate, Pacer& pacer);

  const Jungfrau& detector_;
  Address first_;
  std::uint32_t ports_each_;
  std::vector<SocketAddress> ports_;
  UniqueFd socket_;
};

}  // namespace framewire::simulator
