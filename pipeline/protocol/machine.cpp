#include "pipeline/protocol/machine.h"

#include <fmt/core.h>

namespace framewire::protocol {

void Machine::on_message(const Message& message, TimePoint now) {
  if (closed_) return;
  liveness_.heard(now);
  // A peer that could not read our hello has no epoch to say so in.
  if (const auto* abort = std::get_if<Abort>(&message.body)) {
    close(Failure{fmt::format("the {} failed: {}", peer_, abort->reason)});
    return;
  }
  if (epoch_ == 0) epoch_ = message.epoch;
  if (message.epoch == 0 || message.epoch != epoch_) {
    throw Violation(fmt::format("a '{}' message has epoch {:#x}, not {}", name_of(message.body),
                                message.epoch, epoch_ == 0 ? "one above 0" : fmt::format("{:#x}", epoch_)));
  }
  if (!handle(message.body))
    throw Violation(fmt::format("a '{}' message came out of turn", name_of(message.body)));
}

void Machine::advance(TimePoint now) {
  if (closed_) return;
  if (now >= liveness_.lost_at()) {
    close(Failure{
        fmt::format("lost the {}: nothing came from it for {:g} s. Check that it runs and that the link "
                    "is up, or raise 'timeout'",
                    peer_, to_seconds(liveness_.timeout()))});
    return;
  }
  act(now);
  if (outbox_.empty() && epoch_ != 0 && now >= liveness_.heartbeat_at()) send(heartbeat());
  if (!outbox_.empty()) liveness_.spoke(now);
}

TimePoint Machine::deadline() const {
  return epoch_ == 0 ? liveness_.lost_at() : std::min(liveness_.lost_at(), liveness_.heartbeat_at());
}

void Machine::abort(const Failure& failure) { close_saying(Abort{failure.message}, failure); }

void Machine::close(std::optional<Failure> failure) {
  closed_ = true;
  failure_ = std::move(failure);
}

void Machine::close_saying(Body last_word, std::optional<Failure> failure) {
  if (closed_) return;
  send(std::move(last_word));
  had_last_word_ = true;
  close(std::move(failure));
}

}  // namespace framewire::protocol
