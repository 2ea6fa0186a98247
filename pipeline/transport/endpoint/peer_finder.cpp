#include "pipeline/transport/endpoint/peer_finder.h"

#include "pipeline/base/core/log.h"
#include "pipeline/base/core/threads.h"
#include "pipeline/transport/link/accepting.h"

namespace framewire {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kFirstBackOff(10);
constexpr milliseconds kLongestBackOff(250);
/// An attempt on a cut cable is repeated ever more rarely by the kernel, so it is soon given up for a new
/// one.
constexpr milliseconds kShortestAttempt(500);
/// Of peers that have not introduced themselves, and of those that have and wait their turn.
constexpr std::size_t kMaxStrangers = kMaxPeers + 8;
constexpr std::size_t kMaxWaiting = 2 * kMaxPeers;

}  // namespace

PeerFinder::PeerFinder(LinkOptions options, std::string step)
    : options_(std::move(options)),
      step_(std::move(step)),
      rendezvous_(options_, step_),
      thread_(start_thread("peers", [this] { run(); })) {}

void PeerFinder::notify(const std::shared_ptr<Waker>& waker) {
  const std::scoped_lock lock(mutex_);
  notified_ = waker;
  obstacle_.reset();
  waker_->wake();
}

void PeerFinder::want_peer(bool wanted) {
  const std::scoped_lock lock(mutex_);
  if (wanted == wanted_since_.has_value()) return;
  wanted_since_ = wanted ? std::optional(Clock::now()) : std::nullopt;
  waker_->wake();
}

void PeerFinder::reset_back_off() {
  const std::scoped_lock lock(mutex_);
  back_off_ = {};
  next_attempt_ = {};
  last_answer_.clear();
}

std::optional<NewPeer> PeerFinder::take(const Judge& judge) {
  using enum protocol::Admission::Action;
  const std::scoped_lock lock(mutex_);
  for (auto pending = pending_.begin(); pending != pending_.end(); ++pending) {
    if (!pending->ready()) continue;
    const protocol::Admission admission = judge(pending->new_peer());
    if (admission.action != join && admission.action != refuse) continue;
    waker_->wake();
    if (admission.action == refuse) {
      pending->refuse(admission.refusal);
      continue;
    }
    NewPeer met = std::move(pending->new_peer());
    pending_.erase(pending);
    wanted_since_.reset();
    return met;
  }
  has_news_ = obstacle_ || std::ranges::any_of(pending_, &PendingConnection::ready);
  return std::nullopt;
}

std::optional<Failure> PeerFinder::take_obstacle() {
  const std::scoped_lock lock(mutex_);
  if (obstacle_) waker_->wake();
  return std::exchange(obstacle_, std::nullopt);
}

bool PeerFinder::has_obstacle() const {
  const std::scoped_lock lock(mutex_);
  return obstacle_.has_value();
}

std::string PeerFinder::last_answer() const {
  const std::scoped_lock lock(mutex_);
  return last_answer_;
}

void PeerFinder::run() {
  while (!closing_.stopping()) {
    SleepPlan plan;
    const auto attempt = [&](const auto& work) {
      try {
        work();
      } catch (const std::exception& error) {
        note_error(error);
        plan = {};
        plan.no_later_than(Clock::now() + kLongestBackOff);
      }
    };
    // Apart, so that those who wait keep their heartbeats while no other can be taken.
    attempt([&] {
      options_.listen ? accept_peers() : dial();
      rendezvous_.plan_sleep(plan);
    });
    attempt([&] { advance_pending(plan); });
    // A dial may have slept through the call to close.
    if (!closing_.stopping()) waker_->sleep(std::move(plan));
  }
}

void PeerFinder::note_error(const std::exception& error) {
  const std::scoped_lock lock(mutex_);
  last_answer_ = error.what();
  if (options_.listen) {
    // Nothing that a peer does may end a stream. And it may be peers who have used up what is lacking.
    log::sparingly(fmt::format("{}: cannot take a connection: {}", step_, error.what()));
    std::erase_if(pending_, [](const PendingConnection& pending) { return !pending.ready(); });
    return;
  }
  obstacle_ = Failure::from(error);
  has_news_ = true;
  if (const auto waker = notified_.lock()) waker->wake();
}

void PeerFinder::accept_peers() {
  for (std::size_t i = 0; i < kMaxPeers; ++i) {
    auto meeting = rendezvous_.accept();
    if (!meeting) return;
    const std::scoped_lock lock(mutex_);
    const std::size_t descriptors = meeting->descriptors;
    make_room_for(descriptors);
    const auto waiting = static_cast<std::size_t>(std::ranges::count_if(pending_, &PendingConnection::ready));
    if (pending_.size() - waiting >= kMaxStrangers) {
      const auto oldest = std::ranges::find_if_not(pending_, &PendingConnection::ready);
      note_failure({"too many connections are silent"}, oldest->peer());
      pending_.erase(oldest);
    }
    pending_.emplace_back(descriptors, std::move(*meeting), options_);
    if (waiting >= kMaxWaiting) {
      note_failure({"too many are waiting"}, pending_.back().peer());
      pending_.pop_back();
    }
  }
  waker_->wake();
}

void PeerFinder::make_room_for(std::size_t descriptors) {
  for (const CountedConnection& pending : pending_) descriptors += pending.descriptors;
  // One queue of strangers and one of those who wait. One peer may always stay beside the new one.
  while (descriptors > 2 * descriptors_for_callers() && pending_.size() > 1) {
    const auto stranger = std::ranges::find_if_not(pending_, &PendingConnection::ready);
    const bool silent = stranger != pending_.end();
    const auto leaver = silent ? stranger : pending_.begin();
    note_failure({silent ? "too many connections are silent" : "too many are waiting"}, leaver->peer());
    descriptors -= leaver->descriptors;
    pending_.erase(leaver);
  }
}

void PeerFinder::dial() {
  std::unique_lock lock(mutex_);
  const TimePoint start = Clock::now();
  if (!wanted_since_)
    std::erase_if(pending_, [](const PendingConnection& pending) { return pending.ready(); });
  if (!should_dial() || start < next_attempt_) return;
  back_off_ = std::clamp<Duration>(2 * back_off_, kFirstBackOff, kLongestBackOff);
  next_attempt_ = start + back_off_;
  // The time allowed grows with the wait, in case the way to the peer has become slower than it was.
  const Duration limit = usual_dial_time_ ? std::max<Duration>(kShortestAttempt, 2 * *usual_dial_time_) +
                                                (start - *wanted_since_) / 60
                                          : options_.timeout;
  lock.unlock();
  try {
    auto meeting = rendezvous_.dial({start + std::min(limit, options_.timeout), closing_, *waker_});
    usual_dial_time_ = Clock::now() - start;
    lock.lock();
    pending_.emplace_back(0, std::move(meeting), options_);
  } catch (const Unreachable& error) {
    lock.lock();
    last_answer_ = error.what();
  }
}

void PeerFinder::advance_pending(SleepPlan& plan) {
  const std::scoped_lock lock(mutex_);
  pending_.remove_if([&](PendingConnection& pending) {
    const bool stays = pending.advance();
    if (const auto failure = pending.take_failure()) note_failure(*failure, pending.peer());
    if (stays) pending.plan_sleep(plan);
    // With time to dial again, once this connection has been silent for too long.
    if (stays && pending.has_only_asked())
      hello_expected_until_ = Clock::now() + options_.timeout + kShortestAttempt;
    return !stays;
  });
  if (should_dial()) plan.no_later_than(next_attempt_);
  has_news_ = obstacle_ || std::ranges::any_of(pending_, &PendingConnection::ready);
  if (const auto waker = notified_.lock(); waker && has_news_) waker->wake();
}

void PeerFinder::note_failure(const Failure& failure, const std::string& peer) {
  if (options_.listen) {
    log::sparingly(fmt::format("{}: turned away a connection from {}: {}", step_, peer, failure.message));
    return;
  }
  last_answer_ = failure.message;
  if (failure.bad_input) obstacle_ = failure;
}

}  // namespace framewire
