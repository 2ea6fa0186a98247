#pragma once

#include <optional>
#include <vector>

#include "pipeline/transport/protocol/liveness.h"
#include "pipeline/transport/protocol/messages.h"

namespace framewire::protocol {

/// What both ends of a connection share: the epoch, liveness, and how it closes.
///
/// The machines are pure: events and the time go in, messages and actions come out, and they touch no
/// link, thread or clock. Events that break a rule throw a Violation.
class Machine {
 public:
  /// After `lost` the stream may go on over a new connection; after `failed` it may not.
  enum class State : std::uint8_t { open, done, lost, failed };

  virtual ~Machine() = default;

  void on_message(const Message& message, TimePoint now);
  /// Bytes have come from the peer, though no whole message or frame.
  void on_sign_of_life(TimePoint now) { liveness_.heard(now); }
  /// Acts on the events so far and on the time. Call after each batch of events, and at the deadline.
  void advance(TimePoint now);
  TimePoint deadline() const;

  /// Tells the peer why the stream has failed here, and closes.
  void abort(const Failure& failure);
  /// The same, for a peer that has broken `rule`.
  void abort(const Failure& failure, Rule rule);
  void abort_for(const Violation& violation) { abort(Failure::from(violation), violation.rule()); }
  /// Closes without a word.
  void lose(Failure failure) { close(State::lost, std::move(failure)); }

  State state() const { return state_; }
  bool closed() const { return state_ != State::open; }
  /// Why it closed, unless that was the stream's proper end.
  const Failure& failure() const { return failure_; }
  std::optional<Rule> broken_rule() const { return broken_rule_; }
  /// Whether our message was the last, so that the link must stay up until the peer has it.
  bool had_last_word() const { return had_last_word_; }

  /// Whether it closed because the peer said nothing, as one does that has only stalled.
  bool fell_silent() const { return fell_silent_; }

  std::uint64_t epoch() const { return epoch_; }
  bool accepted() const { return accepted_; }
  /// Whether the accept granted `feature`.
  bool has(Feature feature) const { return (features_ & feature) != 0; }

  /// Messages to send, in order. The caller clears it.
  std::vector<Message>& outbox() { return outbox_; }
  void send(Body body) { outbox_.push_back({epoch_, std::move(body)}); }

 protected:
  /// `peer` is "sender" or "receiver".
  Machine(const char* peer, std::uint64_t epoch, Duration timeout, TimePoint now)
      : peer_(peer), epoch_(epoch), liveness_(timeout, now) {}

  /// Returns false if such a message has no place now.
  virtual bool handle(const Body& body) = 0;
  virtual void act(TimePoint /*now*/) {}
  virtual Heartbeat heartbeat() const { return {}; }
  virtual Body last_word_for(const Failure& failure) const { return Abort{failure.message}; }

  void mark_accepted(std::uint32_t features);
  void close(State state, Failure failure = {});
  void close_saying(Body last_word, State state, Failure failure = {});

  Liveness& liveness() { return liveness_; }

 private:
  const char* peer_;
  std::uint64_t epoch_;
  Liveness liveness_;
  std::vector<Message> outbox_;
  State state_ = State::open;
  bool accepted_ = false;
  std::uint32_t features_ = 0;
  bool had_last_word_ = false;
  bool fell_silent_ = false;
  Failure failure_;
  std::optional<Rule> broken_rule_;
};

}  // namespace framewire::protocol
