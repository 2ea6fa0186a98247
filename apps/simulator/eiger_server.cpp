#include "apps/simulator/eiger_server.h"

#include <fmt/core.h>

#include "pipeline/base/core/random.h"
#include "pipeline/transport/link/socket_address.h"

namespace framewire::simulator {
namespace {

/// libzmq binds to no host's name.
std::string endpoint_of(const Address& address) {
  return to_string(Address{Scheme::tcp, host_of(*resolve(address).front().get()), address.port});
}

}  // namespace

EigerServer::EigerServer(const Address& address, EigerProtocol protocol)
    : protocol_(protocol),
      // A PULL socket sends no messages, so nothing long need be taken from a peer.
      socket_(zeromq::Socket::Kind::push, {.most_part_bytes = 4096, .linger = std::chrono::milliseconds(-1)}),
      address_(socket_.bind(endpoint_of(address))) {}

std::uint64_t EigerServer::send_series(const Eiger& eiger, const StopTest& stopped) {
  Series series{++last_series_, fmt::format("{:016X}", random_identity()), utc_now_ns()};
  if (!send(protocol_.start(eiger, series), stopped)) return 0;
  // It may have waited long for a receiver, and images have their times from this.
  series.armed_ns = utc_now_ns();
  Pacer pacer(eiger.settings().rate, stopped);
  std::uint64_t sent = 0;
  while (sent < eiger.settings().images && pacer.wait() &&
         send(protocol_.image(eiger, series, sent), stopped))
    ++sent;
  // A receiver that is behind still gets the end of a series that was stopped.
  constexpr std::chrono::seconds kGrace(2);
  send(protocol_.end(series),
       [&, limit = Clock::now() + kGrace] { return stopped() && Clock::now() > limit; });
  return sent;
}

bool EigerServer::send(const Message& message, const StopTest& stopped) {
  while (!socket_.send(message.front(), message.size() > 1, kStopTestEvery)) {
    if (stopped()) return false;
  }
  for (std::size_t part = 1; part < message.size(); ++part)
    socket_.send(message[part], part + 1 < message.size(), kStopTestEvery);
  return true;
}

}  // namespace framewire::simulator
