#include "pipeline/transport/protocol/machine.h"

#include <fmt/core.h>

namespace framewire::protocol {

void Machine::on_message(const Message& message, TimePoint now) {
  if (closed()) return;
  liveness_.heard(now);
  // A peer that could not read our hello has no epoch to say so in.
  if (const auto* abort = std::get_if<Abort>(&message.body)) {
    close(State::failed, {fmt::format("the {} failed: {}", peer_, abort->reason)});
    return;
  }
  if (message.epoch != epoch_) {
    throw Violation(Rule::epoch, fmt::format("a '{}' message has epoch {:#x}, not {:#x}",
                                             name_of(message.body), message.epoch, epoch_));
  }
  if (!handle(message.body))
    throw Violation(fmt::format("a '{}' message came out of turn", name_of(message.body)));
}

void Machine::advance(TimePoint now) {
  if (closed()) return;
  if (now >= liveness_.lost_at()) {
    fell_silent_ = true;
    lose(
        {fmt::format("lost the {}: nothing came from it for {:g} s. Check that it runs and that the link "
                     "is up, or raise 'timeout'",
                     peer_, to_seconds(liveness_.timeout()))});
    return;
  }
  act(now);
  if (closed() || now < liveness_.heartbeat_at()) return;
  // Even among other messages, as only this one tells a receiver of frames that are stuck on their way.
  send(heartbeat());
  liveness_.spoke(now);
}

TimePoint Machine::deadline() const {
  return closed() ? TimePoint::max() : std::min(liveness_.lost_at(), liveness_.heartbeat_at());
}

void Machine::abort(const Failure& failure) { close_saying(last_word_for(failure), State::failed, failure); }

void Machine::abort(const Failure& failure, Rule rule) {
  if (!closed()) broken_rule_ = rule;
  abort(failure);
}

void Machine::mark_accepted(std::uint32_t features) {
  accepted_ = true;
  features_ = features;
}

void Machine::close(State state, Failure failure) {
  if (closed()) return;
  state_ = state;
  failure_ = std::move(failure);
}

void Machine::close_saying(Body last_word, State state, Failure failure) {
  if (closed()) return;
  send(std::move(last_word));
  had_last_word_ = true;
  close(state, std::move(failure));
}

}  // namespace framewire::protocol
