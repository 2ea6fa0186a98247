// ZeroMQ's PUSH and PULL sockets. libzmq is loaded when the first of these is made.
#pragma once

#include <zmq.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace framewire::zeromq {

/// Throws a RunError with the remedy if libzmq cannot be loaded.
void require();

/// One part of a message, in the memory that libzmq received it into.
class Part {
 public:
  Part();
  ~Part();
  Part(const Part&) = delete;
  Part& operator=(const Part&) = delete;

  /// They hold until it is received into again, or cleared.
  std::span<const std::byte> bytes() const;
  /// Whether its message has another part, which has then arrived too.
  bool more() const;
  void clear();

 private:
  friend class Socket;
  mutable zmq_msg_t message_{};
};

/// It has an I/O thread to itself. One thread at a time may call it, and failures are RunErrors.
class Socket {
 public:
  enum class Kind : bool { pull, push };
  /// `dialing` follows `disconnected`, unless libzmq has given the peer up for breaking its rules.
  enum class Event : std::uint8_t { connected, disconnected, dialing };

  struct Settings {
    /// How many messages may wait in it, before the sender is held up.
    int queue = 8;
    /// libzmq hangs up on a peer that announces a longer part, and does not dial it again.
    std::int64_t most_part_bytes = -1;
    /// How long its destructor waits for messages that have not been sent.
    std::chrono::milliseconds linger{0};
    /// If not 0, TCP probes a silent peer, and gives it up after about this long.
    std::chrono::seconds keepalive{0};
    /// Whether next_event() is wanted.
    bool events = false;
  };

  Socket(Kind kind, const Settings& settings);
  ~Socket();

  /// Dials in the background until the peer is there, and again when it has gone.
  void connect(const std::string& address);
  /// Ends the connection, with any messages that wait in it.
  void disconnect(const std::string& address);
  /// Returns the address, with the port that `*` stood for.
  std::string bind(const std::string& address);

  /// Returns false if no peer has room within `patience`. A part that follows one with `more` never waits.
  bool send(std::span<const std::byte> part, bool more, std::chrono::milliseconds patience);
  /// Never waits. Returns false if there is nothing.
  bool receive(Part& part);
  /// Never waits.
  std::optional<Event> next_event();

  /// Can be read once something may have changed, but only after receive() has returned false.
  int descriptor() const;

 private:
  using Handle = std::unique_ptr<void, int (*)(void*)>;

  Handle context_;
  Handle monitor_;
  Handle socket_;
};

}  // namespace framewire::zeromq
