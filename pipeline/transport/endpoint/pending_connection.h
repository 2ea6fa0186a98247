#pragma once

#include "pipeline/transport/link/rendezvous.h"
#include "pipeline/transport/protocol/codec.h"
#include "pipeline/transport/protocol/handshake.h"

namespace framewire {

class Bond;

/// A peer that has proved itself and, if it sends, said hello or asked to join.
struct NewPeer {
  std::unique_ptr<Link> link;
  std::optional<Fallback> fallback;
  /// If it has said so before its accept.
  std::optional<bool> takes_compressed{};
  /// With whatever has come since.
  protocol::Decoder decoder{};
  protocol::Hello hello{};
  std::uint64_t epoch = 0;
  /// The receiver's, if it was asked for. Then the connection can have further paths.
  std::optional<protocol::Identity> identity{};
  /// Whether it is such a path, of the connection with that epoch.
  bool joins = false;
  /// Set by whoever has put one into `link`.
  Bond* bond = nullptr;
};

/// A connection from when it is made until a stream takes it, or it has been turned away.
class PendingConnection {
 public:
  PendingConnection(Rendezvous::Meeting meeting, const LinkOptions& options);

  /// Never blocks. Returns false once the connection is of no more use.
  bool advance();
  void plan_sleep(SleepPlan& plan);
  /// Tells the peer why it is not taken.
  void refuse(const protocol::Refuse& refusal);

  bool ready() const { return handshake_.done() && !leaving_; }
  /// Whether it is a sender that has asked who is here, and may be waiting for others before its hello.
  bool has_only_asked() const {
    return receives_ && handshake_.identity() && handshake_.proven() && !handshake_.hello();
  }
  NewPeer& new_peer() { return new_peer_; }
  const std::string& peer() const { return peer_; }
  const protocol::Handshake& handshake() const { return handshake_; }
  std::optional<protocol::Rule> broken_rule() const { return broken_rule_; }
  /// Why it came to nothing, once. Nothing is said of a peer that only left.
  std::optional<Failure> take_failure() { return std::exchange(failure_, std::nullopt); }

 private:
  void converse();
  void send(protocol::Body body);
  void leave(protocol::Body last_word, Failure failure);

  NewPeer new_peer_;
  std::string peer_;
  protocol::Handshake handshake_;
  /// Features that a hello may ask for, and this end does not grant.
  std::uint32_t withheld_;
  bool receives_;
  Duration timeout_;
  /// For the handshake, and then for the peer to read our last word.
  TimePoint deadline_;
  TimePoint next_heartbeat_;
  bool leaving_ = false;
  bool busy_ = false;
  std::optional<Failure> failure_;
  std::optional<protocol::Rule> broken_rule_;
};

}  // namespace framewire
