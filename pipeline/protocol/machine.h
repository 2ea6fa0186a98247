#pragma once

#include <optional>
#include <vector>

#include "pipeline/protocol/liveness.h"
#include "pipeline/protocol/messages.h"

namespace framewire::protocol {

/// What both ends of a connection share: the epoch, liveness, and how it closes.
///
/// The machines are pure: events and the time go in, messages and actions come out, and they touch no
/// link, thread or clock. Events that break a rule throw a Violation.
class Machine {
 public:
  virtual ~Machine() = default;

  void on_message(const Message& message, TimePoint now);
  /// Acts on the events so far and on the time. Call after each batch of events, and at the deadline.
  void advance(TimePoint now);
  TimePoint deadline() const;

  /// Tells the peer why the stream has failed here, and closes.
  void abort(const Failure& failure);

  bool closed() const { return closed_; }
  /// Why it closed, unless that was the stream's proper end.
  const std::optional<Failure>& failure() const { return failure_; }
  /// Whether our message was the last, so that the link must stay up until the peer has it.
  bool had_last_word() const { return had_last_word_; }

  /// Messages to send, in order. The caller clears it.
  std::vector<Message>& outbox() { return outbox_; }

 protected:
  /// `peer` is "sender" or "receiver". With an `epoch` of 0, the first message sets it.
  Machine(const char* peer, std::uint64_t epoch, Duration timeout, TimePoint now)
      : peer_(peer), epoch_(epoch), liveness_(timeout, now) {}

  /// Returns false if such a message has no place now.
  virtual bool handle(const Body& body) = 0;
  virtual void act(TimePoint now) = 0;
  virtual Heartbeat heartbeat() const { return {}; }

  void send(Body body) { outbox_.push_back({epoch_, std::move(body)}); }
  void close(std::optional<Failure> failure);
  void close_saying(Body last_word, std::optional<Failure> failure);

  std::uint64_t epoch() const { return epoch_; }
  Liveness& liveness() { return liveness_; }

 private:
  const char* peer_;
  std::uint64_t epoch_;
  Liveness liveness_;
  std::vector<Message> outbox_;
  bool closed_ = false;
  bool had_last_word_ = false;
  std::optional<Failure> failure_;
};

}  // namespace framewire::protocol
