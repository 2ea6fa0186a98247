#include "pipeline/transport/protocol/sender_machine.h"

#include <fmt/core.h>

#include "pipeline/base/core/limits.h"

namespace framewire::protocol {
namespace {

constexpr const char* kTakesNoTables = "the receiver takes no tables; update it";

}  // namespace

SenderMachine::SenderMachine(Hello hello, History& history, std::uint32_t needed, std::uint64_t epoch,
                             Duration timeout, TimePoint now)
    : Machine("receiver", epoch, timeout, now),
      hello_(std::move(hello)),
      history_(history),
      needed_(needed),
      has_bands_(implies_bands(hello_.attributes)),
      frame_bytes_(static_cast<std::uint32_t>(stream_of(hello_).format.bytes())) {
  hello_.timeout_ms = liveness().timeout_ms();
  // These can be too long for a hello. And a relay that does not know them must not pass them on unchanged.
  for (const std::string prefix : {"invalid.", kNoisePrefix, "nexus."}) {
    constexpr std::size_t kPiece = 15 * kKiB;
    for (const auto& [name, value] : attributes_under(hello_.attributes, prefix)) {
      hello_.attributes.erase(prefix + name);
      for (std::size_t at = 0; at < value.size(); at += kPiece)
        send(Attribute{prefix + name, value.substr(at, kPiece)});
    }
  }
  for (const Field& field : hello_.fields)
    send(Declaration{0, static_cast<std::uint8_t>(field.dtype), 0, field.name, field.unit});
  for (const Column& column : hello_.columns)
    send(Declaration{1, static_cast<std::uint8_t>(column.dtype), column.length, column.name, column.unit});
  send(hello_);
}

void SenderMachine::send_frame(const HeldFrame& frame) {
  ++frames_sent_;
  write(unsettled_.emplace_hint(unsettled_.end(), frame.stamp.id, Unsettled{frame}));
}

void SenderMachine::write(UnsettledById::iterator entry) {
  Unsettled& frame = entry->second;
  const Credit& credit = credits_.front();
  const FrameStamp& stamp = frame.frame.stamp;
  const auto missing_bands = static_cast<std::uint32_t>(has_bands_ ? stamp.fields.front().bits() : 0);
  const std::uint32_t length = has(kCompressed) || has(kTables) ? stamp.bytes : frame_bytes_;
  writes_.push_back({credit,
                     {epoch(), credit.number, stamp.id, stamp.time_ns, 0, length, missing_bands},
                     frame.frame.slot});
  if (has(kFields)) {
    Fields fields{credit.number};
    for (const Number& value : std::span(stamp.fields).subspan(has_bands_ ? 1 : 0))
      fields.values.push_back(value.bits());
    if (has(kChecksums)) fields.checksum = fields.sum();
    send(std::move(fields));
  }
  being_written_.emplace_back(credit.number, entry);
  ++frame.writes_under_way;
  ++credits_used_;
  credits_.pop_front();
}

void SenderMachine::return_credit() {
  send(ReturnCredits{{credits_.front().number, 1}});
  credits_.pop_front();
}

void SenderMachine::send_gap(const Gap& gap) {
  dropped_ += gap.ids.count;
  send(gap);
  if (has(kResume)) {
    gaps_.emplace(gap.ids.first, gap);
  } else {
    learn(gap.ids, gap.reason);
  }
}

void SenderMachine::send_floor(std::uint64_t next_id) {
  if (has(kResume)) send(Floor{history_.floor(), next_id, history_.below_floor()});
}

void SenderMachine::send_end(const Outcome& outcome, bool may_return, const Account& account) {
  if (has(kAccounts)) send(account);
  bye_.may_return = may_return ? 1 : 0;
  end_ = {credits_used_, frames_sent_ + dropped_, dropped_, resent_, outcome.status, outcome.failure.message};
  send(*end_);
}

void SenderMachine::on_written(std::uint64_t credit) {
  const auto written = std::ranges::find(being_written_, credit, [](const auto& one) { return one.first; });
  if (written == being_written_.end()) return;
  const auto frame = written->second;
  being_written_.erase(written);
  --frame->second.writes_under_way;
  settle_if_done(frame);
}

SenderMachine::Leftovers SenderMachine::give_up() {
  Leftovers left;
  being_written_.clear();
  for (auto& [id, one] : std::exchange(unsettled_, {})) {
    if (one.fate) {
      actions_.settlements.push_back({one.frame.slot, *one.fate});
    } else {
      left.frames.push_back(one.frame);
    }
  }
  for (auto& [first, gap] : std::exchange(gaps_, {})) left.gaps.push_back(std::move(gap));
  return left;
}

std::uint64_t SenderMachine::lowest_unsettled_id() const {
  return std::min(unsettled_.empty() ? kUnspecified : unsettled_.begin()->first,
                  gaps_.empty() ? kUnspecified : gaps_.begin()->first);
}

bool SenderMachine::handle(const Body& body) {
  if (std::holds_alternative<Heartbeat>(body)) return true;
  if (const auto* refuse = std::get_if<Refuse>(&body); refuse != nullptr && !accepted()) {
    take_refusal(*refuse);
  } else if (const auto* accept = std::get_if<Accept>(&body); accept != nullptr && !accepted()) {
    take_accept(*accept);
  } else if (const auto* credits = std::get_if<Credits>(&body); credits != nullptr && ready_) {
    take_credits(*credits);
  } else if (const auto* ack = std::get_if<Ack>(&body); ack != nullptr && ready_) {
    take_ack(*ack);
  } else if (const auto* settled = std::get_if<Settled>(&body); settled != nullptr && has(kResume)) {
    take_settled(*settled);
  } else if (const auto* floor = std::get_if<Floor>(&body); floor != nullptr && has(kResume) && !ready_) {
    take_floor(*floor);
  } else if (const auto* resend = std::get_if<Resend>(&body); resend != nullptr && has(kChecksums)) {
    take_resend(*resend);
  } else if (const auto* recall = std::get_if<ReturnCredits>(&body); recall != nullptr && has(kBands)) {
    take_recall(*recall);
  } else if (const auto* doubts = std::get_if<Doubts>(&body);
             doubts != nullptr && has(kAccounts) && !ready_) {
    std::ranges::for_each(doubts->under_way, check_ids);
    holdings_.doubts = *doubts;
  } else if (const auto* lost = std::get_if<Lost>(&body)) {
    close(State::failed, Failure::from(FramesLost("the receiver failed: " + lost->reason)));
  } else if (std::holds_alternative<Stop>(body) && accepted()) {
    stop_requested_ = true;
  } else if (const auto* totals = std::get_if<Totals>(&body); totals != nullptr && end_) {
    take_totals(*totals);
  } else {
    return false;
  }
  return true;
}

void SenderMachine::take_recall(const ReturnCredits& recall) {
  while (!credits_.empty() && credits_.front().number < recall.numbers.end()) return_credit();
}

void SenderMachine::take_refusal(const Refuse& refuse) {
  // So says a receiver from before tables.
  if ((needed_ & kTables) != 0 && refuse.reason.starts_with("the element type"))
    return close(State::failed, {kTakesNoTables, true});
  const bool for_now = refuse.code == RefusalCode::unavailable;
  close(for_now ? State::lost : State::failed, {"the receiver refused the stream: " + refuse.reason,
                                                !for_now && refuse.code != RefusalCode::out_of_step});
}

void SenderMachine::take_accept(const Accept& accept) {
  if (accept.version != kVersion || (accept.features & ~hello_.features) != 0 || accept.slots > kMaxSlots) {
    throw Violation("its accept has a version, feature or ring size that the hello did not offer");
  }
  const bool checked = (accept.features & kChecksums) != 0;
  if (checked && accept.checksum_kind != hello_.checksum_kind &&
      accept.checksum_kind != checksum_on_offer(hello_))
    throw Violation("its accept has a kind of checksum that the hello did not offer");
  const std::uint32_t lacking = needed_ & ~accept.features;
  if ((lacking & kTables) != 0) return abort({kTakesNoTables, true});
  if ((lacking & kCompressed) != 0)
    return abort({fmt::format("the receiver takes no compressed frames; remove 'compression' here, or {}",
                              kRemedyForCompression),
                  true});
  if ((lacking & kChecksums) != 0) {
    abort({"the receiver does not verify checksums; turn them on there, or remove 'checksum' here", true});
    return;
  }
  if ((hello_.features & kBands) != 0 && (accept.features & kResume) == 0) {
    abort({"the receiver does not say which bands were late; update it", true});
    return;
  }
  if ((accept.features & kVaryingLength) == 0)
    frame_bytes_ = static_cast<std::uint32_t>(stream_of(hello_).format.with(Codec::none).bytes());
  terms_ = accept;
  if (!checked) terms_.checksum_kind = ChecksumKind::none;
  mark_accepted(accept.features);
  liveness().set_peer_timeout(accept.timeout_ms);
  ready_ = !has(kResume);
  if (ready_) actions_.holdings = Holdings{};
  if (!has(kResume)) return;
  for (Settled& settled : history_.above_floor()) send(std::move(settled));
  send_floor(history_.floor());
}

void SenderMachine::take_credits(const Credits& credits) {
  for (const Credit& credit : credits.credits) {
    if (credit.number != credits_received_)
      throw Violation(fmt::format("credit {} came in place of {}", credit.number, credits_received_));
    if (credit.length != frame_bytes_) {
      throw Violation(
          fmt::format("a credit is for {} bytes, and a frame has {}", credit.length, frame_bytes_));
    }
    if (credit.slot >= terms_.slots || credits_.size() >= terms_.slots) {
      throw Violation(fmt::format("its credits do not fit its ring of {} slots", terms_.slots));
    }
    if (credits_received_++ == 0) first_wanted_id_ = credit.frame_id;
    credits_.push_back(credit);
  }
}

void SenderMachine::take_ack(const Ack& ack) {
  for (const Range& ids : ack.ids) {
    // Ends at the first ID that is not outstanding, so a huge range costs nothing.
    for (std::uint64_t done = 0; done < ids.count;) {
      const std::uint64_t id = ids.first + done;
      if (const auto frame = unsettled_.find(id); frame != unsettled_.end() && !frame->second.fate) {
        learn({id, 1}, frame->second.fate.emplace());
        settle_if_done(frame);
        ++done;
      } else if (const auto gap = gaps_.extract(id)) {
        learn(gap.mapped().ids, gap.mapped().reason);
        done += gap.mapped().ids.count;
      } else {
        throw Violation(fmt::format("it acknowledged frame {}, which is not outstanding", id));
      }
    }
  }
}

void SenderMachine::take_settled(const Settled& settled) {
  const std::string fate = settled.reason.empty() ? "" : plain_reason(settled.reason);
  for (const Range& ids : settled.ids) {
    check_ids(ids);
    if (!ready_) {
      told_.note(ids, fate);
      continue;
    }
    learn(ids, fate);
    for (auto frame = unsettled_.lower_bound(ids.first);
         frame != unsettled_.end() && frame->first < ids.end();) {
      if (!frame->second.fate) frame->second.fate = fate;
      frame = settle_if_done(frame);
    }
  }
  check_holes(history_.known(), kMaxHistoryRuns);
  check_holes(told_.known(), kMaxHistoryRuns);
  check_holes(told_.completed(), kMaxHistoryRuns);
  actions_.heard_history |= ready_;
}

void SenderMachine::take_floor(const Floor& floor) {
  check_ids({0, floor.id});
  const History told = std::exchange(told_, History());
  holdings_.completed = told.completed();
  for (const Range& ids : told.completed().ranges()) learn(ids, "");
  for (const auto& [reason, dropped] : told.dropped()) {
    for (const Range& ids : dropped.ranges()) learn(ids, reason);
    holdings_.dropped += dropped.count();
  }
  check_holes(history_.known(), kMaxHistoryRuns);
  history_.merge(floor);
  actions_.finished_ids.push_back({hello_.first_id, history_.floor() - hello_.first_id});
  actions_.heard_history = ready_ = true;
  holdings_.floor = floor;
  actions_.holdings = std::exchange(holdings_, {});
}

void SenderMachine::take_resend(const Resend& resend) {
  const auto frame = unsettled_.find(resend.id);
  if (frame == unsettled_.end() || frame->second.fate || damaged_.size() >= unsettled_.size())
    throw Violation(fmt::format("it asks again for frame {}, which is not outstanding", resend.id));
  damaged_.push_back(resend.id);
}

void SenderMachine::take_totals(const Totals& totals) {
  const auto unanswered = std::ranges::count_if(unsettled_, [](const auto& one) { return !one.second.fate; });
  if (totals.completed != frames_sent_ || totals.dropped != dropped_ || unanswered > 0 || !gaps_.empty()) {
    throw Violation(fmt::format(
        "its totals are {} completed and {} dropped; ours are {} sent, {} of them unacknowledged, "
        "and {} dropped",
        totals.completed, totals.dropped, frames_sent_, unanswered, dropped_));
  }
  // Nothing will be written over these frames now, so the link's own word on them is not needed.
  give_up();
  has(kResume) ? close_saying(bye_, State::done) : close(State::done);
}

void SenderMachine::learn(Range ids, const std::string& fate) {
  history_.note(ids, fate);
  actions_.finished_ids.push_back(ids);
}

SenderMachine::UnsettledById::iterator SenderMachine::settle_if_done(UnsettledById::iterator frame) {
  Unsettled& one = frame->second;
  if (one.writes_under_way > 0 || !one.fate) return std::next(frame);
  actions_.settlements.push_back({one.frame.slot, std::move(*one.fate)});
  return unsettled_.erase(frame);
}

void SenderMachine::act(TimePoint /*now*/) {
  for (; !damaged_.empty() && !credits_.empty(); damaged_.pop_front()) {
    const auto frame = unsettled_.find(damaged_.front());
    if (frame == unsettled_.end()) continue;
    ++resent_;
    write(frame);
  }
}

}  // namespace framewire::protocol
