#include "pipeline/transport/endpoint/pending_connection.h"

#include <fmt/core.h>

#include "pipeline/transport/link/own_addresses.h"
#include "pipeline/transport/protocol/liveness.h"

namespace framewire {
namespace {

std::optional<protocol::Identity> identity_for(const LinkOptions& options, const std::string& peer) {
  if (options.role == LinkRole::sender) return protocol::Identity{};
  return protocol::Identity{options.identity, own_addresses(options, peer)};
}

}  // namespace

PendingConnection::PendingConnection(Rendezvous::Meeting meeting, const LinkOptions& options)
    : new_peer_{std::move(meeting.link), std::move(meeting.fallback), meeting.peer_takes_compressed},
      peer_(new_peer_.link->status().peer),
      handshake_(options.token, !options.listen, options.role == LinkRole::receiver,
                 meeting.tells_identity ? identity_for(options, peer_) : std::nullopt),
      withheld_((options.reconnect ? 0U : protocol::kResume) |
                (options.takes_compressed ? 0U : protocol::kCompressed)),
      receives_(options.role == LinkRole::receiver),
      timeout_(options.timeout),
      deadline_(Clock::now() + timeout_) {}

bool PendingConnection::advance() try {
  LinkEvents events;
  std::exception_ptr link_error;
  try {
    busy_ = new_peer_.link->poll(events);
  } catch (const LinkLost&) {
    link_error = std::current_exception();
  }
  if (leaving_) return !link_error && Clock::now() < deadline_;
  new_peer_.decoder.feed(events.control);
  // A receiver has nothing to say before our hello, which the stream sends.
  if (!handshake_.done() || handshake_.introduced()) {
    converse();
  } else if (!events.control.empty()) {
    throw protocol::Violation("it spoke before the hello");
  }
  if (link_error) std::rethrow_exception(link_error);
  if (handshake_.done() || leaving_ || Clock::now() < deadline_) return true;
  throw RunError(fmt::format("it did not introduce itself within {:g} s", to_seconds(timeout_)));
} catch (const protocol::Violation& violation) {
  if (leaving_) return false;
  broken_rule_ = violation.rule();
  leave(protocol::Abort{violation.what()}, Failure::from(violation));
  return true;
} catch (const std::exception& error) {
  if (!leaving_ && !has_only_asked()) failure_ = Failure::from(error);
  return false;
}

void PendingConnection::converse() {
  while (!handshake_.refusal()) {
    const auto message = new_peer_.decoder.next();
    if (!message) break;
    handshake_.on_message(*message);
  }
  new_peer_.epoch = handshake_.epoch();
  new_peer_.identity = handshake_.identity();
  new_peer_.joins = handshake_.joins();
  for (protocol::Message& message : std::exchange(handshake_.outbox(), {})) send(std::move(message.body));
  if (const auto& refusal = handshake_.refusal()) return refuse(*refusal);
  const auto& hello = handshake_.hello();
  if (!hello || Clock::now() < next_heartbeat_) return;
  // The sender must not take us for lost while it waits its turn.
  if (next_heartbeat_ == TimePoint()) {
    new_peer_.hello = *hello;
    new_peer_.hello.features &= ~withheld_;
  } else {
    send(protocol::Heartbeat{});
  }
  protocol::Liveness liveness(timeout_, Clock::now());
  liveness.set_peer_timeout(hello->timeout_ms);
  next_heartbeat_ = liveness.heartbeat_at();
}

void PendingConnection::plan_sleep(SleepPlan& plan) {
  if (busy_) return plan.stay_awake();
  new_peer_.link->plan_sleep(plan);
  if (!ready()) plan.no_later_than(deadline_);
  if (ready() && handshake_.hello()) plan.no_later_than(next_heartbeat_);
}

void PendingConnection::refuse(const protocol::Refuse& refusal) {
  leave(refusal, {refusal.reason, refusal.code != protocol::RefusalCode::unavailable});
}

void PendingConnection::leave(protocol::Body last_word, Failure failure) {
  send(std::move(last_word));
  leaving_ = true;
  failure_ = std::move(failure);
  deadline_ = Clock::now() + std::min<Duration>(timeout_, std::chrono::seconds(1));
}

void PendingConnection::send(protocol::Body body) {
  std::vector<std::byte> bytes;
  protocol::encode({handshake_.epoch(), std::move(body)}, bytes);
  new_peer_.link->send_control(bytes);
  busy_ = true;
}

}  // namespace framewire
