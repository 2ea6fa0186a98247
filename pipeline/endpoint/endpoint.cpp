#include "pipeline/endpoint/endpoint.h"

#include <fmt/core.h>

#include "pipeline/core/log.h"

namespace framewire {
namespace {

constexpr std::chrono::seconds kLongestLinger(2);

}  // namespace

Endpoint::Endpoint(std::string name, const char* peer, LinkOptions options, const StepContext& context)
    : name_(std::move(name)),
      options_(std::move(options)),
      context_(context),
      waker_(context.control.make_waker()),
      peer_(peer) {}

std::optional<Failure> Endpoint::run(protocol::Machine& machine) {
  decoder_ = {};
  try {
    Spinner spinner(Duration::zero());
    while (true) {
      const Progress progress = turn(machine);
      if (machine.closed()) break;
      // Only frames keep a poller awake: between heartbeats it sleeps at once.
      if (progress == Progress::frames) spinner = Spinner(context_.pollers.busy_poll());
      if (progress != Progress::none || !spinner.should_sleep(false)) continue;
      SleepPlan plan;
      plan.no_later_than(machine.deadline());
      link_->plan_sleep(plan);
      waker_->sleep(std::move(plan));
    }
  } catch (const LinkLost& error) {
    return Failure{fmt::format("lost the {} on {}: {}", peer_, to_string(options_.address), error.what())};
  } catch (const std::exception& error) {
    machine.abort(Failure::from(error));
    flush(machine);
  }
  return machine.failure();
}

Endpoint::Progress Endpoint::turn(protocol::Machine& machine) {
  events_.control.clear();
  events_.arrived.clear();
  events_.written.clear();
  // Taken first: if this process was itself held up, what came meanwhile is read before the peer is judged.
  const TimePoint now = Clock::now();
  bool worked = false;
  std::exception_ptr link_error;
  try {
    worked = link_->poll(events_);
  } catch (const std::exception&) {
    link_error = std::current_exception();
  }
  take_link_events(events_, now);
  if (!events_.control.empty()) {
    decoder_.feed(events_.control);
    while (const auto message = decoder_.next()) machine.on_message(*message, now);
  }
  if (link_error) {
    perform_actions();
    // A peer that has said its last word is free to go.
    if (!machine.closed()) std::rethrow_exception(link_error);
    return Progress::other;
  }
  const bool commanded = take_commands(now);
  machine.advance(now);
  worked |= !machine.outbox().empty();
  flush(machine);
  perform_actions();
  if (commanded || !events_.arrived.empty() || !events_.written.empty()) return Progress::frames;
  return worked ? Progress::other : Progress::none;
}

void Endpoint::flush(protocol::Machine& machine) {
  if (machine.outbox().empty()) return;
  encoded_.clear();
  for (protocol::Message& message : machine.outbox()) {
    if (auto* credits = std::get_if<protocol::Credits>(&message.body)) {
      for (protocol::Credit& credit : credits->credits)
        credit.address = link_->open_slot(message.epoch, credit);
    }
    protocol::encode(message, encoded_);
  }
  machine.outbox().clear();
  link_->send_control(encoded_);
}

void Endpoint::linger(const protocol::Machine& machine) {
  if (!machine.had_last_word()) return;
  const TimePoint deadline = Clock::now() + std::min<Duration>(kLongestLinger, options_.timeout);
  try {
    while (Clock::now() < deadline) {
      events_ = {};
      if (link_->poll(events_)) continue;
      SleepPlan plan;
      plan.no_later_than(deadline);
      link_->plan_sleep(plan);
      waker_->sleep(std::move(plan));
    }
  } catch (const std::exception& error) {
    log::debug("{}: the {} has left: {}", name_, peer_, error.what());
  }
}

bool Endpoint::attach(const Ring& ring) {
  const auto report_fallback = [this](Fallback fallback) {
    fallback.step = name_;
    context_.control.add_fallback(std::move(fallback));
  };
  try {
    link_->attach(ring, {context_.device, [this] { return ended_.load(); }, report_fallback});
    return true;
  } catch (const LinkLost&) {
    // The poller meets the same loss, and may have heard the reason for it.
    ended_.wait(false);
    return false;
  } catch (const RunError& error) {
    named(Failure::from(error)).raise();
  }
}

void Endpoint::close_link() {
  if (link_) last_status_ = link_->status();
  link_.reset();
}

void Endpoint::describe_link(StepReport& report, Duration credit_wait) const {
  if (!last_status_) return;
  report.busy_s = last_status_->busy_s;
  report.link = {last_status_->transport, last_status_->data_path, last_status_->staged_bytes,
                 to_seconds(credit_wait)};
}

Failure Endpoint::named(Failure failure) const {
  failure.message = name_ + ": " + failure.message;
  return failure;
}

}  // namespace framewire
