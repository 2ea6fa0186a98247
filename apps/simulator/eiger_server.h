#pragma once

#include "apps/simulator/eiger.h"
#include "apps/simulator/pacer.h"
#include "pipeline/transport/link/address.h"
#include "stages/detectors/zeromq.h"

namespace framewire::simulator {

/// A detector's PUSH socket. Unlike a real one it drops nothing: it waits for a receiver, and for a slow one.
/// So does its destructor, until one that is connected has had all.
class EigerServer {
 public:
  /// Port 0 is any that is free.
  EigerServer(const Address& address, EigerProtocol protocol);

  /// As tcp://HOST:PORT.
  const std::string& address() const { return address_; }
  /// Returns how many images it sent. If it is stopped, the series ends early, as when a detector is
  /// disarmed.
  std::uint64_t send_series(const Eiger& eiger, const StopTest& stopped);

 private:
  /// Returns false if it was stopped while it waited.
  bool send(const Message& message, const StopTest& stopped);

  EigerProtocol protocol_;
  zeromq::Socket socket_;
  std::string address_;
  std::uint64_t last_series_ = 0;
};

}  // namespace framewire::simulator
