#include "pipeline/transport/protocol/distributor.h"

#include <fmt/core.h>

#include <algorithm>

namespace framewire::protocol {
namespace {

constexpr std::chrono::milliseconds kFloorInterval(50);

Hello hello_with(const StreamInfo& stream, const DistributorOptions& options) {
  Hello hello = hello_for(stream);
  hello.features |= kAccounts | (options.resumes ? kResume : 0U);
  hello.sender_instance = options.instance;
  hello.continued = stream.continued ? 1 : 0;
  if (options.checksums != Checksums::off) {
    hello.features |= kChecksums | kFastChecksums;
    hello.checksum_kind = ChecksumKind::xxh64;
  }
  if (options.band) {
    hello.features |= kBands;
    hello.band = options.band->index;
    hello.bands = 0;
    hello.first_row = options.band->first_row;
  }
  return hello;
}

}  // namespace

Distributor::Distributor(const StreamInfo& stream, const DistributorOptions& options)
    : hello_(hello_with(stream, options)),
      options_(options),
      // The rest of the ring stays free, so that the source never has to wait.
      capacity_(std::max(1U, options.source_slots - std::max(1U, options.source_slots / 4))),
      can_be_completed_(stream.resumable && stream.expected_frames),
      is_live_(!stream.resumable),
      is_gated_(stream.gated),
      receivers_(options.receivers),
      shares_(options.receivers, stream.first_id),
      next_id_(stream.first_id) {
  options_.window = std::min(options.window, options.source_slots);
  // A frame has to be able to wait, or there would be no oldest to drop.
  if (options.on_full != OnFull::block)
    options_.window = std::clamp(static_cast<std::uint32_t>(capacity_) - 1, 1U, options_.window);
  // Each receiver's steps may hold frames, and all of those together must leave room for one more.
  hello_.window = std::max(1U, options_.window / static_cast<std::uint32_t>(options.receivers));
  if (options.receivers > 1) hello_.attributes[kDealtAttribute] = "1";
  for (Receiver& receiver : receivers_) receiver.history = History(stream.first_id);
}

SenderMachine& Distributor::connect(std::size_t receiver, std::uint64_t epoch, TimePoint now) {
  Receiver& peer = receivers_[receiver];
  Hello hello = hello_;
  if (peer.history.any_completed()) hello.continued = 1;
  const std::uint32_t needed = (options_.checksums == Checksums::required ? kChecksums : 0U) |
                               (hello.features & (options_.can_decode ? kTables : kVaryingLength));
  peer.machine =
      std::make_unique<SenderMachine>(std::move(hello), peer.history, needed, epoch, options_.timeout, now);
  peer.state = Receiver::State::connected;
  peer.attached = false;
  return *peer.machine;
}

void Distributor::disconnect(std::size_t receiver) {
  Receiver& peer = receivers_[receiver];
  const SenderMachine& machine = *peer.machine;
  auto left = peer.machine->give_up();
  absorb(peer);
  for (const HeldFrame& frame : left.frames) waiting_.emplace(frame.stamp.id, frame);
  gaps_.insert(gaps_.begin(), left.gaps.begin(), left.gaps.end());
  settle_finished();

  const bool may_return = machine.state() == Machine::State::lost && !peer.leaving &&
                          (machine.has(kResume) || !machine.accepted());
  peer.state = may_return ? Receiver::State::absent : Receiver::State::failed;
  if (machine.state() == Machine::State::done) {
    // One that has left may only be restarting.
    peer.state = peer.leaving && machine.has(kResume) ? Receiver::State::absent : Receiver::State::finished;
  }
  peer.leaving = false;
  // A receiver that is shutting down can still answer a call, and then hang up. That is no new loss.
  const bool had_left = peer.accepts > 0 && peer.failure.message.empty();
  if (machine.accepted() || !may_return || !had_left) peer.failure = machine.failure();
  peer.accepts += machine.accepted() ? 1 : 0;
  resent_ += machine.resent();
  peer.machine.reset();
}

void Distributor::write_off(std::size_t receiver, Failure failure) {
  receivers_[receiver].state = Receiver::State::failed;
  receivers_[receiver].failure = std::move(failure);
}

void Distributor::offer(const FrameStamp& frame, std::uint32_t slot) {
  next_id_ = std::max(next_id_, frame.id + 1);
  floor_is_stale_ = true;
  if (finished_ids_.contains(frame.id)) {
    settlements_.push_back({slot, fate_of(frame.id)});
  } else {
    // One that an earlier sender has transmitted must not be dropped either.
    const auto has_it = std::ranges::find_if(
        receivers_, [&](const Receiver& peer) { return peer.under_way.contains(frame.id); });
    const auto sent_to =
        has_it == receivers_.end() ? std::nullopt : std::optional<std::size_t>(has_it - receivers_.begin());
    waiting_.emplace_hint(waiting_.end(), frame.id, HeldFrame{frame, slot, sent_to});
  }
}

void Distributor::skip(Range ids, const std::string& reason) {
  next_id_ = std::max(next_id_, ids.end());
  for (const Range& part : skipped_.missing_from(ids)) {
    unsent_.add(reason, part.count);
    if (!gaps_.empty() && gaps_.back().ids.end() == part.first && gaps_.back().reason == reason) {
      gaps_.back().ids.count += part.count;
    } else {
      gaps_.push_back({part, reason});
    }
  }
  skipped_.insert(ids);
}

void Distributor::take_over(const ResumePoint& earlier) {
  const std::uint64_t floor = earlier.floor;
  unsent_.add(earlier.tally);
  reached_earlier_ = std::max(reached_earlier_, earlier.next_id);
  if (earlier.from_sender) highest_floor_ = floor;
  if (earlier.from_sender && receivers_.size() == 1) {
    for (const auto& [reason, frames] : earlier.tally.dropped) {
      if (frames > 0 && !is_withheld(reason)) inherited_drops_[floor].add(reason, frames);
    }
  }
  if (floor <= hello_.first_id) return;
  finished_ids_.insert({hello_.first_id, floor - hello_.first_id});
  next_id_ = std::max(next_id_, floor);
  floor_is_stale_ = true;
}

void Distributor::advance(TimePoint now) {
  if (starved_since_) credit_wait_ += now - *starved_since_;
  for (Receiver& peer : receivers_) {
    if (peer.machine) absorb(peer);
  }
  answer_stops();
  options_.band ? deal_band(receivers_.front()) : deal_whole_frames();
  if (options_.on_full != OnFull::block) shed();
  announce(now);
  if (ending_) end_connections();
  for (Receiver& peer : receivers_) {
    if (peer.machine) peer.machine->advance(now);
  }
  starved_since_ = waiting_.empty() ? std::nullopt : std::optional(now);
}

TimePoint Distributor::deadline() const {
  TimePoint next = floor_is_stale_ ? next_floor_at_ : TimePoint::max();
  for (const Receiver& peer : receivers_) {
    if (peer.machine) next = std::min(next, peer.machine->deadline());
  }
  return next;
}

bool Distributor::takes_frames(const Receiver& receiver) {
  return receiver.machine && receiver.attached && receiver.machine->ready();
}

void Distributor::absorb(Receiver& receiver) {
  SenderMachine::Actions& actions = receiver.machine->actions();
  receiver.frames += actions.settlements.size();
  for (Settlement& settlement : actions.settlements) settlements_.push_back(std::move(settlement));
  for (const Range& ids : actions.finished_ids) finished_ids_.insert(ids);
  floor_is_stale_ |= !actions.finished_ids.empty();
  actions.settlements.clear();
  actions.finished_ids.clear();
  if (const auto holdings = std::exchange(actions.holdings, std::nullopt)) {
    const auto index = static_cast<std::size_t>(&receiver - receivers_.data());
    shares_.on_told(index, *holdings);
    receiver.under_way = {};
    for (const Range& ids : holdings->doubts.under_way) receiver.under_way.insert(ids);
    for (auto& [id, frame] : waiting_) {
      if (!frame.sent_to && receiver.under_way.contains(id)) frame.sent_to = index;
    }
    if (receivers_.size() == 1) doubts_ = holdings->doubts;
  }
  if (options_.band && is_live_) check_in_step(receiver);
  if (!std::exchange(actions.heard_history, false)) return;
  hello_.joint_identity = receiver.machine->terms().joint_identity;
  settle_finished();
}

/// Such a band would be late for ever. With other IDs it would join frames that were taken at other times.
void Distributor::check_in_step(Receiver& receiver) {
  was_credited_ |= receiver.machine->first_wanted_id() == hello_.first_id;
  const auto fate = receiver.history.fate_of(hello_.first_id);
  if (was_credited_ || !fate || (next_id_ > hello_.first_id && *fate != kLate)) return;
  receiver.machine->abort({fmt::format(
      "the other bands are past frame {}, at which this live source begins; start all the modules together",
      hello_.first_id)});
}

void Distributor::settle_finished() {
  std::erase_if(waiting_, [this](const auto& entry) {
    if (!finished_ids_.contains(entry.first)) return false;
    settlements_.push_back({entry.second.slot, fate_of(entry.first)});
    // A restarted relay's counts can fall short of its floor, and only this end knows of the frame.
    History& history = receivers_.front().history;
    if (receivers_.size() == 1 && !options_.band && entry.first < history.floor() && history.uncounted() > 0)
      history.count_below_floor({.completed = 1});
    return true;
  });
}

std::string Distributor::fate_of(std::uint64_t id) const {
  for (const Receiver& peer : receivers_) {
    if (auto fate = peer.history.fate_of(id); fate && !fate->empty()) return *fate;
  }
  return "";
}

void Distributor::answer_stops() {
  for (Receiver& peer : receivers_) {
    if (!takes_frames(peer) || !peer.machine->stop_requested() || stop_requested_) continue;
    stop_requested_ = serving() == 1;
    peer.leaving = !stop_requested_;
    if (peer.leaving) peer.machine->send_end({Status::interrupted, {}}, true, account());
  }
}

void Distributor::deal_whole_frames() {
  for (std::size_t sent = unsettled(); !waiting_.empty() && sent < options_.window; ++sent) {
    // The least busy takes it, so that a slow receiver's credits do not swallow the window.
    Receiver* chosen = nullptr;
    for (std::size_t i = 0; i < receivers_.size(); ++i) {
      Receiver& peer = receivers_[(next_turn_ + i) % receivers_.size()];
      if (!takes_frames(peer) || !peer.machine->has_credit()) continue;
      if (chosen == nullptr || peer.machine->unsettled() < chosen->machine->unsettled()) chosen = &peer;
    }
    if (chosen == nullptr) return;
    next_turn_ = static_cast<std::size_t>(chosen - receivers_.data()) + 1;
    transmit(waiting_.begin(), *chosen);
  }
}

void Distributor::deal_band(Receiver& receiver) {
  while (takes_frames(receiver) && receiver.machine->has_credit()) {
    const std::uint64_t id = receiver.machine->wanted_id();
    const auto frame = waiting_.find(id);
    if (frame == waiting_.end() ? id >= next_id_ : unsettled() >= options_.window) return;
    frame == waiting_.end() ? receiver.machine->return_credit() : transmit(frame, receiver);
  }
}

void Distributor::transmit(Waiting::iterator frame, Receiver& receiver) {
  HeldFrame& held = frame->second;
  const auto index = static_cast<std::size_t>(&receiver - receivers_.data());
  resent_ += held.sent_to ? 1 : 0;
  // Among several receivers, even the same one cannot tell which frames are in the sums that it has.
  const bool sums_a_share = receivers_.size() > 1 && receiver.machine->terms().holds > 0;
  possibly_duplicated_ += held.sent_to && (held.sent_to != index || sums_a_share) ? 1 : 0;
  shares_.on_transmitted(held.stamp.id);
  held.sent_to = index;
  receiver.machine->send_frame(held);
  waiting_.erase(frame);
}

void Distributor::shed() {
  const auto untransmitted = [](const auto& entry) { return !entry.second.sent_to; };
  while (waiting_.size() + unsettled() > capacity_) {
    auto victim = std::ranges::find_if(waiting_, untransmitted);
    if (victim == waiting_.end()) return;
    if (options_.on_full == OnFull::drop_newest)
      victim = std::prev(std::ranges::find_if(waiting_.rbegin(), waiting_.rend(), untransmitted).base());
    const char* reason = serving() > 0 ? kReceiverFull : kReceiverLost;
    settlements_.push_back({victim->second.slot, reason});
    skip({victim->first, 1}, reason);
    waiting_.erase(victim);
  }
}

void Distributor::announce(TimePoint now) {
  if (const auto peer = std::ranges::find_if(receivers_, takes_frames); peer != receivers_.end()) {
    for (; !gaps_.empty(); gaps_.pop_front()) peer->machine->send_gap(gaps_.front());
  }
  if (!floor_is_stale_ || now < next_floor_at_) return;
  floor_is_stale_ = false;
  next_floor_at_ = now + kFloorInterval;
  const std::uint64_t floor = lowest_open_id();
  skipped_.erase_below(floor);
  while (!inherited_drops_.empty() && inherited_drops_.begin()->first <= floor)
    receivers_.front().history.count_below_floor(inherited_drops_.extract(inherited_drops_.begin()).mapped());
  for (Receiver& peer : receivers_) {
    peer.history.raise_floor(floor);
    if (takes_frames(peer)) peer.machine->send_floor(next_id_);
  }
}

std::uint64_t Distributor::lowest_open_id() const {
  // Not past the source, whose frames must still find the reasons for which they were given up.
  std::uint64_t lowest = std::min(finished_ids_.first_missing(hello_.first_id), next_id_);
  lowest = std::min(lowest, highest_floor_.value_or(lowest));
  // Nor past what is held here, even if another receiver has had it: none answers for frames below the floor.
  if (!waiting_.empty()) lowest = std::min(lowest, waiting_.begin()->first);
  for (const Gap& gap : gaps_) lowest = std::min(lowest, gap.ids.first);
  for (const Receiver& peer : receivers_) {
    if (peer.machine) lowest = std::min(lowest, peer.machine->lowest_unsettled_id());
  }
  return lowest;
}

void Distributor::end_connections() {
  if (!waiting_.empty() || !gaps_.empty()) return;
  for (Receiver& peer : receivers_) {
    // One that has been told the end cannot stand in for another that is lost. But one whose steps hold
    // frames acknowledges the last of them only after the end.
    if (takes_frames(peer) && (peer.machine->terms().holds > 0 || is_drained(&peer)))
      peer.machine->send_end(*ending_, can_be_completed_ && ending_->status == Status::interrupted,
                             account());
  }
}

Account Distributor::account() const {
  Account result{std::max(next_id_, reached_earlier_), unsent_};
  // What was completed before this process, and is not with the receiver, can only have been withheld.
  if (is_gated_) result.unsent.add(kVetoed, std::exchange(result.unsent.completed, 0));
  return result;
}

bool Distributor::is_drained(const Receiver* except) const {
  return waiting_.empty() && gaps_.empty() && std::ranges::all_of(receivers_, [&](const Receiver& peer) {
           return &peer == except || !peer.machine ||
                  (peer.machine->unsettled() == 0 && !peer.machine->has_unconfirmed_gaps());
         });
}

std::size_t Distributor::unsettled() const {
  std::size_t frames = 0;
  for (const Receiver& peer : receivers_) frames += peer.machine ? peer.machine->unsettled() : 0;
  return frames;
}

std::size_t Distributor::serving() const {
  return static_cast<std::size_t>(std::ranges::count_if(receivers_, takes_frames));
}

bool Distributor::done() const {
  const auto under_way = [](const Receiver& peer) { return peer.machine && peer.machine->accepted(); };
  const auto finished = [](const Receiver& peer) { return peer.state == Receiver::State::finished; };
  return ending_ && is_drained(nullptr) && std::ranges::none_of(receivers_, under_way) &&
         std::ranges::any_of(receivers_, finished);
}

bool Distributor::lacks_a_share() const {
  if (hello_.continued != 0 || !shares_.should_wait()) return false;
  for (std::size_t index = 0; index < receivers_.size(); ++index) {
    const Receiver::State state = receivers_[index].state;
    if (!shares_.has_told(index) && state != Receiver::State::failed && state != Receiver::State::merged)
      return true;
  }
  return false;
}

std::optional<Failure> Distributor::failure() const {
  for (const Receiver& peer : receivers_) {
    if (peer.failure.frames_lost) return peer.failure;
  }
  if (shares_.hides_a_loss()) {
    return Failure::from(
        FramesLost("a receiver's recording has lost frames, and the others cannot tell which; its log names "
                   "the file. Start all the receivers again, and those frames are sent again"));
  }
  const Failure* last = nullptr;
  for (const Receiver& peer : receivers_) {
    if (peer.state == Receiver::State::failed) last = &peer.failure;
    if (peer.state == Receiver::State::absent || peer.state == Receiver::State::connected)
      return std::nullopt;
  }
  if (done()) return std::nullopt;
  return last != nullptr ? *last : Failure{"every receiver has left before the stream's end"};
}

ResumePoint Distributor::earlier() const {
  ResumePoint result{finished_ids_.first_missing(hello_.first_id)};
  RangeSet unsent;
  for (const Receiver& peer : receivers_) {
    for (const auto& [reason, ids] : peer.history.dropped()) {
      if (ids.empty() || (is_gated_ && is_withheld(reason))) continue;
      result.recorded.dropped[reason].insert_all(ids);
      unsent.insert_all(ids);
      // A relay's sender may still hold such a frame, and below a floor it would read as completed.
      if (receivers_.size() == 1) result.floor = std::min(result.floor, ids.lowest());
    }
  }
  for (const Range& finished : finished_ids_.ranges()) {
    for (const Range& ids : unsent.missing_from(finished)) result.recorded.ids.insert(ids);
  }
  for (const Receiver& peer : receivers_) {
    const Range above{peer.history.floor(), result.floor - std::min(result.floor, peer.history.floor())};
    result.tally.add(peer.history.below_floor());
    result.tally.completed += peer.history.completed().count_in(above);
    for (const auto& [reason, ids] : peer.history.dropped()) result.tally.add(reason, ids.count_in(above));
  }
  result.recorded.doubt = doubts_.doubt;
  result.half_recorded = doubts_.unlisted;
  return result;
}

std::vector<std::uint32_t> Distributor::untransmitted_slots() const {
  std::vector<std::uint32_t> slots;
  for (const auto& [id, frame] : waiting_) {
    if (!frame.sent_to) slots.push_back(frame.slot);
  }
  return slots;
}

std::uint64_t Distributor::resent() const {
  std::uint64_t frames = resent_;
  for (const Receiver& peer : receivers_) frames += peer.machine ? peer.machine->resent() : 0;
  return frames;
}

}  // namespace framewire::protocol
