#pragma once

#include <optional>
#include <vector>

#include "pipeline/transport/protocol/messages.h"
#include "pipeline/transport/protocol/token.h"

namespace framewire::protocol {

/// The answer to a peer whose proof is wrong.
Refuse wrong_token();

/// The start of a connection: both ends prove that they have the token, if there is one, and then the
/// sender says hello. A sender with several addresses is first told who has answered, and may join instead.
class Handshake {
 public:
  /// `identity` is set if one was asked for. A receiver gives its own, and a sender an empty one.
  Handshake(std::optional<Token> token, bool we_dialled, bool we_receive,
            std::optional<Identity> identity = {});

  /// Throws a Violation, or the error that a refusal by the peer stands for.
  void on_message(const Message& message);

  /// Messages to send, in order. The caller clears it.
  std::vector<Message>& outbox() { return outbox_; }
  /// Whether the connection is fit to carry a stream.
  bool done() const { return proven_ && !refusal_ && (we_receive_ ? introduced() : !awaits_identity()); }
  /// Whether a sender has said hello or asked to join, after which it has only heartbeats to send.
  bool introduced() const { return hello_ || joins_; }
  bool joins() const { return joins_; }
  const std::optional<Identity>& identity() const { return identity_; }
  /// Whether the peer has shown that it has the token, or none is needed.
  bool proven() const { return proven_; }
  /// Set if the peer is to be turned away.
  const std::optional<Refuse>& refusal() const { return refusal_; }
  const std::optional<Hello>& hello() const { return hello_; }
  std::uint64_t epoch() const { return epoch_; }

 private:
  bool awaits_identity() const { return identity_ && identity_->id == 0; }
  void on_proven();
  bool take_introduction(const Message& message);
  bool take_credentials(const Body& body);
  void count_preamble(std::size_t bytes);
  void take_declaration(const Declaration& declared);
  void take_attribute(const Attribute& attribute);
  void take_hello(const Message& message, const Hello& hello);
  TokenBytes proof_by(bool dialler) const;

  std::optional<Token> token_;
  bool we_dialled_;
  bool we_receive_;
  bool proven_;
  std::optional<Identity> identity_;
  bool joins_ = false;
  TokenBytes our_nonce_{};
  std::optional<TokenBytes> peers_nonce_;
  std::optional<Refuse> refusal_;
  std::vector<Field> fields_;
  std::vector<Column> columns_;
  TextMap attributes_;
  std::size_t attribute_bytes_ = 0;
  std::optional<Hello> hello_;
  std::uint64_t epoch_ = 0;
  std::vector<Message> outbox_;
};

}  // namespace framewire::protocol
