#include "pipeline/base/core/run_control.h"

#include "pipeline/base/core/log.h"

namespace framewire {
namespace {

/// A failure comes back from peers and other steps with their names in front.
bool echoes(const std::string& message, const Outcome& outcome) {
  const auto repeats = [&](const std::string& known) { return message.find(known) != std::string::npos; };
  return repeats(outcome.failure.message) || std::ranges::any_of(outcome.later_failures, repeats);
}

}  // namespace

const char* name_of(Status status) {
  if (status == Status::ok) return "ok";
  return status == Status::interrupted ? "interrupted" : "failed";
}

void RunControl::stop() { change(Status::ok, {}, false); }
void RunControl::interrupt(std::string why_broken_off) {
  change(Status::interrupted, {std::move(why_broken_off)}, false);
}
void RunControl::stop_with(Failure failure) { change(Status::failed, std::move(failure), false); }
void RunControl::halt_with(Failure failure) { change(Status::failed, std::move(failure), true); }

void RunControl::note_end() {
  const std::scoped_lock lock(mutex_);
  ended_ = true;
}

void RunControl::change(Status status, Failure failure, bool halt) {
  const std::scoped_lock lock(mutex_);
  if (ended_ && status == Status::interrupted) status = Status::ok;
  outcome_.failure.frames_lost |= failure.frames_lost;
  const bool explains =
      status == Status::interrupted && outcome_.status == status && !failure.message.empty();
  if (status > outcome_.status || explains) {
    outcome_ = {status, std::move(failure)};
  } else if (status == Status::failed && !echoes(failure.message, outcome_)) {
    outcome_.failure.bad_input &= failure.bad_input;
    outcome_.later_failures.push_back(std::move(failure.message));
  }
  if (halt) halted_ = true;
  stopping_ = true;
  for (const auto& weak : wakers_) {
    if (const auto waker = weak.lock()) waker->wake();
  }
}

Outcome RunControl::outcome() const {
  const std::scoped_lock lock(mutex_);
  return outcome_;
}

void RunControl::add_fallback(const Fallback& fallback) {
  if (!note_fallback(fallback)) return;
  log::warning("{}{} is {}, not {}: {}. Remedy: {}", fallback.step.empty() ? "" : fallback.step + ": ",
               fallback.what, fallback.used, fallback.wanted, fallback.reason, fallback.remedy);
}

bool RunControl::note_fallback(const Fallback& fallback) {
  const std::scoped_lock lock(mutex_);
  // Each new connection meets the same obstacles.
  const bool known = std::ranges::any_of(fallbacks_, [&](const Fallback& other) {
    return other.step == fallback.step && other.wanted == fallback.wanted && other.used == fallback.used;
  });
  if (!known) fallbacks_.push_back(fallback);
  return !known;
}

std::vector<Fallback> RunControl::fallbacks() const {
  const std::scoped_lock lock(mutex_);
  return fallbacks_;
}

std::shared_ptr<Waker> RunControl::make_waker() {
  auto waker = std::make_shared<Waker>();
  const std::scoped_lock lock(mutex_);
  std::erase_if(wakers_, [](const auto& weak) { return weak.expired(); });
  wakers_.push_back(waker);
  return waker;
}

}  // namespace framewire
