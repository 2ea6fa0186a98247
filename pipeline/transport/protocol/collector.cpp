#include "pipeline/transport/protocol/collector.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "pipeline/base/core/limits.h"
#include "pipeline/transport/protocol/codec.h"

namespace framewire::protocol {
namespace {

constexpr int kMaxChecksumFailures = 3;
/// A sender that is silent may only have stalled, so its stream keeps its place for so many timeouts.
constexpr int kTimeoutsForAStall = 6;

bool is_connected(const Collector::Sender& sender) { return sender.machine != nullptr; }

}  // namespace

ReceiverMachine& Collector::connect(std::size_t sender, const Hello& hello, std::uint64_t epoch,
                                    TimePoint now) {
  Sender& peer = senders_[sender];
  greet(peer, hello, now);
  peer.hello = hello;
  peer.may_return = (hello.features & kResume) != 0;
  peer.machine = std::make_unique<ReceiverMachine>(hello, epoch, timeout_, now);
  return *peer.machine;
}

void Collector::start(std::uint32_t slots, std::uint32_t holds, const ResumePoint& earlier) {
  terms_.slots = slots;
  terms_.holds = holds;
  for (std::uint32_t slot = 0; slot < slots; ++slot) free_slots_.push_back(slot);
  doubts_ = {{}, earlier.half_recorded, earlier.recorded.doubt};
  most_runs_ += earlier.recorded.ids.range_count();
  for (const auto& [reason, ids] : earlier.recorded.dropped) most_runs_ += ids.range_count();
  take_over(earlier);
}

void Collector::on_attached(std::size_t sender) {
  Sender& peer = senders_[sender];
  ReceiverMachine& machine = *peer.machine;
  if (machine.closed()) return;
  if (const std::uint32_t window = peer.hello.value_or(Hello{}).window; window > 0 && terms_.holds > window) {
    machine.conclude({Status::failed,
                      {fmt::format("the receiver's steps hold {} frames before they finish one, and the "
                                   "sender's window is {} for this receiver; raise 'window' at the sender",
                                   terms_.holds, window),
                       true}});
    return;
  }
  machine.accept(terms_, peer.hello.value().fields == hello_for(stream_.value()).fields);
  ++peer.accepts;
  if (!machine.has(kResume)) return;
  for (Settled& settled : peer.history.above_floor()) machine.send(std::move(settled));
  // The sender that those frames came from has heard of the doubt, and has not found it to matter.
  if (peer.frames > 0) doubts_.doubt = Doubt::none;
  RangeSet unsettled = frames_under_way(peer);
  Doubts doubts = doubts_;
  doubts.under_way = unsettled.take(kMaxListLength);
  doubts.unlisted += unsettled.count();
  if (machine.has(kAccounts) && doubts != Doubts{}) machine.send(doubts);
  machine.send(Floor{peer.history.floor(), 0, peer.history.below_floor()});
}

void Collector::disconnect(std::size_t sender, TimePoint now) {
  Sender& peer = senders_[sender];
  take_news(peer, now);
  reclaim(peer);
  const ReceiverMachine& machine = *peer.machine;
  peer.confirmed = machine.state() == Machine::State::done && !machine.may_be_taken_up();
  peer.may_return &= machine.state() == Machine::State::lost;
  peer.failure = machine.failure();
  peer.left_at = now;
  peer.fell_silent = machine.fell_silent();
  // The ring is shared, so this is no matter of one band alone.
  if (peer.failure.frames_lost && !outcome_) outcome_ = {Status::failed, peer.failure};
  peer.machine.reset();
}

void Collector::on_frame_done(std::uint64_t id, const std::string& fate, TimePoint now) {
  // If the frame has just come again, that must be known first, or it would be answered twice.
  for (Sender& peer : senders_) {
    if (peer.machine && !peer.machine->actions().arrivals.empty()) take_news(peer, now);
  }
  --under_way_;
  answer(id, fate, now);
}

void Collector::stop_waiting(const std::string& why) {
  for (Sender& peer : senders_) {
    if (peer.machine || !std::exchange(peer.may_return, false)) continue;
    peer.failure.message += why;
  }
}

void Collector::conclude(const Outcome& outcome, TimePoint now) {
  if (conclusion_) return;
  conclusion_ = outcome;
  concluded_at_ = now;
}

void Collector::advance(TimePoint now) {
  if (full_since_) credit_wait_ += now - *full_since_;
  for (Sender& peer : senders_) {
    if (peer.machine) take_news(peer, now);
  }
  act(now);
  bool waiting = false;
  bool credited = false;
  bool ended = false;
  for (Sender& peer : senders_) {
    if (!peer.machine) continue;
    if (stopping_) peer.machine->request_stop(under_way_ > 0, now);
    peer.machine->advance(now);
    if (peer.machine->sender_outcome() && !peer.outcome) {
      peer.outcome = peer.machine->sender_outcome();
      peer.account = peer.machine->senders_account();
      ended = true;
    }
    if (conclusion_) say_last_word(peer);
    waiting |= peer.machine->wants_credits();
    credited |= peer.machine->open_credits() > 0;
  }
  full_since_ = waiting && !credited ? std::optional(now) : std::nullopt;
  if (ended) advance(now);
}

void Collector::take_news(Sender& sender, TimePoint now) {
  ReceiverMachine::Actions& news = sender.machine->actions();
  for (const Arrival& damaged : news.damaged) count_damage(sender, damaged.frame.id);
  try {
    absorb(sender, news, now);
    // Such a sender never names a floor, and never asks what became of a frame.
    if (sender.machine->accepted() && !sender.machine->has(kResume)) sender.history.raise_floor_over_known();
    check_holes(sender.history.known(), most_runs_);
  } catch (const Violation& violation) {
    sender.machine->abort_for(violation);
  }
  news.arrivals.clear();
  news.damaged.clear();
  news.gaps.clear();
  news.settled.clear();
  news.floors.clear();
}

void Collector::count_damage(Sender& sender, std::uint64_t id) {
  ++checksum_failures_;
  std::erase_if(damage_,
                [](const auto& entry) { return entry.first.first->history.knows(entry.first.second); });
  if (++damage_[{&sender, id}] < kMaxChecksumFailures && damage_.size() <= kMaxSlots * senders_.size())
    return;
  const Failure failure{fmt::format(
      "frame {} failed its checksum {} times. Either its bytes change after it is captured, or something "
      "between the two rings damages them; 'framewire doctor' tests the path",
      id, kMaxChecksumFailures)};
  sender.machine->abort(failure, Rule::checksums);
  if (!outcome_) outcome_ = {Status::failed, failure};
}

void Collector::say_last_word(Sender& sender) {
  const Outcome conclusion = conclusion_.value_or(Outcome{});
  // One that has come back for the totals needs a moment to ask for them.
  if (conclusion.status != Status::failed && sender.outcome && !sender.machine->sender_outcome()) return;
  sender.machine->conclude(conclusion);
}

TimePoint Collector::deadline() const {
  TimePoint next = TimePoint::max();
  for (const Sender& peer : senders_) {
    if (peer.machine) next = std::min(next, peer.machine->deadline());
  }
  if (conclusion_ && std::ranges::none_of(senders_, is_connected)) return concluded_at_ + timeout_;
  return next;
}

std::optional<TimePoint> Collector::stranded_since() const {
  if (outcome_ || !stream_ || std::ranges::any_of(senders_, is_connected)) return std::nullopt;
  return std::ranges::max_element(senders_, {}, &Sender::left_at)->left_at;
}

bool Collector::saw_end() const {
  return std::ranges::any_of(senders_, [](const Sender& peer) { return peer.outcome.has_value(); });
}

bool Collector::confirmed() const {
  return std::ranges::all_of(senders_, [](const Sender& peer) { return peer.confirmed || !peer.hello; });
}

bool Collector::finished(TimePoint now) const {
  if (!conclusion_ || std::ranges::any_of(senders_, is_connected)) return false;
  const auto lacks_totals = [](const Sender& peer) { return peer.outcome && peer.may_return; };
  return conclusion_->status == Status::failed || now >= concluded_at_ + timeout_ ||
         std::ranges::none_of(senders_, lacks_totals);
}

Admission Collector::judge_return(std::size_t sender, const Hello& hello) const {
  using enum Admission::Action;
  const Sender& peer = senders_[sender];
  const bool same_process = peer.hello && peer.hello->sender_instance == hello.sender_instance;
  const bool failed = conclusion_ && conclusion_->status == Status::failed;
  if (failed || (outcome_ && !peer.outcome) || !peer.may_return) return {wait};
  if (same_process) return {join, sender};
  // A second run of the same input has the same identity, and must not take over from the first.
  if (peer.outcome) return {peer.machine || peer.outcome->status != Status::ok ? wait : join, sender};
  if (!peer.machine) return {join, sender};
  return {refuse, sender, {RefusalCode::unavailable, "another sender is sending this stream"}};
}

Admission Collector::judge_stranger(TimePoint now) const {
  using enum Admission::Action;
  if (outcome_ || conclusion_) return {std::ranges::any_of(senders_, is_connected) ? wait : replace};
  // A name says nothing: many streams have the same.
  const int timeouts = std::ranges::any_of(senders_, &Sender::fell_silent) ? kTimeoutsForAStall : 1;
  if (const auto since = stranded_since(); since && now >= *since + timeouts * timeout_) return {replace};
  return {refuse, 0, {RefusalCode::unavailable, "it is busy with another stream"}};
}

std::optional<std::uint64_t> Collector::promised_end(const Sender& sender) const {
  if (!sender.outcome || !sender.hello || sender.outcome->status == Status::failed) return std::nullopt;
  const Hello& hello = *sender.hello;
  const bool endless = hello.expected_frames == kUnspecified;
  // The rest of it may yet come.
  if (sender.outcome->status == Status::interrupted && !endless) return std::nullopt;
  if (sender.account) return sender.account->next_id;
  if (endless || stopping_) return hello.first_id;
  return hello.first_id + std::min(hello.expected_frames, kIdLimit - hello.first_id);
}

void Collector::publish(const Arrival& arrival) {
  ++under_way_;
  std::vector<Number>& values = actions_.arrivals.emplace_back(arrival).frame.fields;
  const std::vector<Field>& fields = stream_.value().fields;
  if (has_bands(fields)) values.emplace(values.begin(), arrival.missing_bands);
  // Only a band that joined late can lack them.
  while (values.size() < fields.size()) values.push_back(Number(NAN).as(fields[values.size()].dtype));
}

void Collector::tell(Sender& sender, Range ids, const std::string& fate) {
  const bool listening = sender.machine && sender.machine->has(kResume) && !sender.machine->closed();
  for (const Range& part : sender.history.known().missing_from(ids)) {
    sender.history.note(part, fate);
    if (listening) sender.machine->send(Settled{{part}, fate});
  }
}

}  // namespace framewire::protocol
