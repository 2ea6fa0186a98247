#include "pipeline/transport/endpoint/peer_connection.h"

namespace framewire {

PeerConnection::PeerConnection(NewPeer met, protocol::Machine& machine, std::string lost, Duration timeout)
    : machine_(machine),
      lost_(std::move(lost)),
      longest_linger_(std::min<Duration>(timeout, std::chrono::seconds(2))),
      link_(std::move(met.link)),
      bond_(met.bond),
      decoder_(std::move(met.decoder)),
      status_(link_->status()) {}

void PeerConnection::attach(Ring ring, LinkSetup setup, Waker& waker) {
  ring_ = std::move(ring);
  attacher_.emplace(*link_, ring_, std::move(setup), waker);
}

bool PeerConnection::take_attached() {
  if (attach_seen_ || !attacher_ || !attacher_->ended()) return false;
  attach_seen_ = true;
  const std::exception_ptr error = attacher_->error();
  if (!error || machine_.closed()) return !machine_.closed();
  try {
    std::rethrow_exception(error);
  } catch (const LinkLost&) {
    // The poller meets the same loss, and may hear the reason for it first.
    return false;
  } catch (const protocol::Violation&) {
    fail(error);
  }
  return false;
}

bool PeerConnection::poll_link() {
  events_.clear();
  if (bond_ != nullptr && machine_.closed()) bond_->expect_parting();
  if (link_lost_) return false;
  try {
    return link_->poll(events_);
  } catch (const std::exception&) {
    poll_error_ = std::current_exception();
    return true;
  }
}

void PeerConnection::read_messages(TimePoint now) {
  if (events_.movement == Movement::some) machine_.on_sign_of_life(now);
  if (!machine_.closed() && !events_.control.empty()) {
    guarded([&] {
      decoder_.feed(events_.control);
      while (const auto message = decoder_.next()) machine_.on_message(*message, now);
    });
  }
  // Last, since a peer that has said its last word is free to go.
  if (poll_error_) fail(std::exchange(poll_error_, nullptr));
}

void PeerConnection::fail(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const LinkLost& lost) {
    link_lost_ = true;
    machine_.lose({lost_ + lost.what()});
  } catch (const protocol::Violation& violation) {
    machine_.abort_for(violation);
  } catch (const std::exception& other) {
    machine_.abort(Failure::from(other));
  }
}

bool PeerConnection::speak() {
  if (machine_.outbox().empty()) return false;
  encoded_.clear();
  guarded([this] {
    for (protocol::Message& message : machine_.outbox()) {
      if (auto* credits = std::get_if<protocol::Credits>(&message.body)) {
        for (protocol::Credit& credit : credits->credits)
          credit.address = link_->open_slot(message.epoch, credit);
      }
      protocol::encode(message, encoded_);
    }
  });
  machine_.outbox().clear();
  link_->send_control(encoded_);
  return true;
}

const LinkStatus& PeerConnection::status() {
  if (attacher_ && attacher_->ended()) status_ = link_->status();
  return status_;
}

bool PeerConnection::is_over(TimePoint now) {
  if (!machine_.closed()) return false;
  if (!linger_until_) linger_until_ = now + longest_linger_;
  return link_lost_ || !machine_.had_last_word() || now >= *linger_until_;
}

void PeerConnection::plan_sleep(SleepPlan& plan) {
  if (linger_until_) plan.no_later_than(*linger_until_);
  const bool was_closed = machine_.closed();
  guarded([&] { link_->plan_sleep(plan); });
  if (link_lost_ || was_closed != machine_.closed()) plan.stay_awake();
}

}  // namespace framewire
