#include "pipeline/transport/protocol/handshake.h"

#include <fmt/core.h>

#include "pipeline/base/core/limits.h"

namespace framewire::protocol {

Refuse wrong_token() {
  return {RefusalCode::not_authorised,
          "the tokens differ; give both ends a 'token_file' with the same contents"};
}

Handshake::Handshake(std::optional<Token> token, bool we_dialled, bool we_receive,
                     std::optional<Identity> identity)
    : token_(token),
      we_dialled_(we_dialled),
      we_receive_(we_receive),
      proven_(!token_),
      identity_(std::move(identity)) {
  if (proven_) {
    on_proven();
    return;
  }
  our_nonce_ = random_nonce();
  outbox_.push_back({0, Challenge{our_nonce_}});
}

void Handshake::on_message(const Message& message) {
  const Body& body = message.body;
  if (const auto* abort = std::get_if<Abort>(&body)) throw RunError("the peer gave up: " + abort->reason);
  if (const auto* refuse = std::get_if<Refuse>(&body)) {
    if (refuse->code == RefusalCode::unavailable) throw RunError("the peer refused: " + refuse->reason);
    throw InputError("the peer refused the connection: " + refuse->reason);
  }
  if (!proven_ && take_credentials(body)) return;
  if (proven_ && !introduced() && take_introduction(message)) return;
  if (!introduced() || !std::holds_alternative<Heartbeat>(body))
    throw Violation(fmt::format("a '{}' message came out of turn", name_of(body)));
}

void Handshake::on_proven() {
  if (we_receive_ && identity_) outbox_.push_back({0, *identity_});
}

bool Handshake::take_introduction(const Message& message) {
  const Body& body = message.body;
  if (!we_receive_) {
    const auto* identity = std::get_if<Identity>(&body);
    if (identity == nullptr || identity->id == 0 || !awaits_identity()) return false;
    identity_ = *identity;
  } else if (const auto* attribute = std::get_if<Attribute>(&body)) {
    take_attribute(*attribute);
  } else if (const auto* declared = std::get_if<Declaration>(&body)) {
    take_declaration(*declared);
  } else if (const auto* hello = std::get_if<Hello>(&body)) {
    take_hello(message, *hello);
  } else if (identity_ && std::holds_alternative<Join>(body)) {
    joins_ = true;
    epoch_ = message.epoch;
  } else {
    return false;
  }
  return true;
}

bool Handshake::take_credentials(const Body& body) {
  if (const auto* challenge = std::get_if<Challenge>(&body); challenge != nullptr && !peers_nonce_) {
    peers_nonce_ = challenge->nonce;
    // The listener answers second, so that merely connecting yields nothing to try guesses on.
    if (we_dialled_) outbox_.push_back({0, Proof{proof_by(true)}});
    return true;
  }
  const auto* proof = std::get_if<Proof>(&body);
  if (proof == nullptr || !peers_nonce_) return false;
  proven_ = Token::same(proof->mac, proof_by(!we_dialled_));
  if (!proven_) refusal_ = wrong_token();
  if (proven_ && !we_dialled_) outbox_.push_back({0, Proof{proof_by(false)}});
  if (proven_) on_proven();
  return true;
}

TokenBytes Handshake::proof_by(bool dialler) const {
  if (!token_ || !peers_nonce_) return {};
  const auto ours = std::as_bytes(std::span(our_nonce_));
  const auto theirs = std::as_bytes(std::span(*peers_nonce_));
  const std::string_view label = dialler ? "dial" : "listen";
  return token_->prove(
      {std::as_bytes(std::span(label)), we_dialled_ ? ours : theirs, we_dialled_ ? theirs : ours});
}

void Handshake::count_preamble(std::size_t bytes) {
  constexpr std::size_t kLimit = kMaxMaskTextBytes + kMiB;
  constexpr std::size_t kBytesPerEntry = 128;
  attribute_bytes_ += bytes + kBytesPerEntry;
  if (attribute_bytes_ > kLimit)
    throw Violation(Rule::hello, fmt::format("its attributes are over the limit of {} bytes", kLimit));
}

void Handshake::take_attribute(const Attribute& attribute) {
  count_preamble(attribute.name.size() + attribute.piece.size());
  attributes_[attribute.name] += attribute.piece;
}

void Handshake::take_declaration(const Declaration& declared) {
  count_preamble(declared.name.size() + declared.unit.size());
  const auto dtype = dtype_from_code(declared.dtype);
  if (!dtype)
    throw Violation(Rule::fields,
                    fmt::format("it declares the element type {}, which is unknown here", declared.dtype));
  if (declared.is_column == 0) return fields_.push_back({declared.name, *dtype, declared.unit});
  columns_.push_back({declared.name, *dtype, declared.unit, declared.length});
}

void Handshake::take_hello(const Message& message, const Hello& hello) {
  if (message.epoch == 0) throw Violation(Rule::epoch, "a 'hello' message has epoch 0, not one above 0");
  epoch_ = message.epoch;
  if (hello.magic != kMagic) throw Violation(Rule::hello, "its hello does not begin with 'FWIR'");
  hello_ = hello;
  hello_->attributes.merge(attributes_);
  if ((hello.features & kFields) != 0) hello_->fields = std::move(fields_);
  hello_->columns = std::move(columns_);
  refusal_ = objection_to(*hello_);
}

}  // namespace framewire::protocol
