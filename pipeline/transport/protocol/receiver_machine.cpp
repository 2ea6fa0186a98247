#include "pipeline/transport/protocol/receiver_machine.h"

#include <fmt/core.h>

#include <algorithm>

#include "pipeline/base/core/limits.h"
#include "pipeline/transport/protocol/codec.h"

namespace framewire::protocol {
namespace {

/// A sender's own rings hold fewer frames than this, so one that sends more has ignored a stop.
constexpr std::uint64_t kMaxFramesAfterStop = std::uint64_t{3} * kMaxSlots;

}  // namespace

ReceiverMachine::ReceiverMachine(const Hello& hello, std::uint64_t epoch, Duration timeout, TimePoint now)
    : Machine("sender", epoch, timeout, now),
      asked_features_(features_on_offer(hello)),
      checksum_kind_(checksum_on_offer(hello)),
      frame_bytes_(static_cast<std::uint32_t>(stream_of(hello).format.bytes())),
      declared_(hello.fields) {
  liveness().set_peer_timeout(hello.timeout_ms);
}

void ReceiverMachine::accept(Accept terms, bool with_fields) {
  if (!with_fields) asked_features_ &= ~std::uint32_t{kFields};
  mark_accepted(asked_features_);
  terms.features = asked_features_;
  terms.checksum_kind = checksum_kind_;
  terms.timeout_ms = liveness().timeout_ms();
  send(terms);
}

Body ReceiverMachine::last_word_for(const Failure& failure) const {
  if (failure.frames_lost && (asked_features_ & kAccounts) != 0) return Lost{failure.message};
  return Abort{failure.message};
}

void ReceiverMachine::give_credit(std::uint32_t slot, std::uint64_t frame_id, std::uint32_t offset) {
  open_.push_back({credits_given_++, frame_id, slot, offset, frame_bytes_});
  unsent_credits_.push_back(open_.back());
}

bool ReceiverMachine::has_credit_for(std::uint64_t frame_id) const {
  return std::ranges::binary_search(open_, frame_id, {}, &Credit::frame_id) ||
         std::ranges::any_of(held_back_,
                             [&](const HeldBack& one) { return one.arrival.frame.id == frame_id; });
}

void ReceiverMachine::on_frame(const FrameHeader& header, bool intact, TimePoint now) {
  if (closed()) return;
  const Credit credit = use_credit(header);
  liveness().heard(now);
  if (stopping_) stopping_->last_progress = now;
  const Arrival arrival{{header.id, header.time_ns, {}, header.length}, credit.slot, header.flags};
  if (!intact) {
    actions_.damaged.push_back(arrival);
    // Credits for a band are tied to IDs, so it can only come again over a new connection.
    if (has(kBands)) return lose({fmt::format("frame {} failed its checksum", header.id)});
    send(Resend{header.id});
  }
  hold({arrival, intact, credit.number});
}

Credit ReceiverMachine::use_credit(const FrameHeader& header) {
  if (header.epoch != epoch()) throw Violation(Rule::epoch, "a frame belongs to another connection");
  // The message that returns earlier credits may travel more slowly than the frame.
  if (has(kBands) && header.credit < credits_given_) take_return({0, header.credit});
  const bool after_end = end_ && credits_used_ >= end_->credits_used && held_back_.empty();
  if (open_.empty() || header.credit != open_.front().number || after_end) {
    throw Violation(Rule::credits,
                    fmt::format("a frame used credit {}, which is not the next one issued", header.credit));
  }
  const bool may_be_shorter = has(kCompressed) || has(kTables);
  if (may_be_shorter ? header.length == 0 || header.length > frame_bytes_ : header.length != frame_bytes_) {
    throw Violation(Rule::header, fmt::format("a frame of {} bytes does not fit its credit, which is for {}",
                                              header.length, frame_bytes_));
  }
  const Credit credit = open_.front();
  if (has(kBands) && header.id != credit.frame_id)
    throw Violation(Rule::credits,
                    fmt::format("frame {} used the credit for frame {}", header.id, credit.frame_id));
  check_ids({header.id, 1});
  open_.pop_front();
  ++credits_used_;
  return credit;
}

void ReceiverMachine::hold(HeldBack frame) {
  const auto awaited = std::ranges::find_if(held_back_, [&](const HeldBack& one) {
    return !one.intact && one.arrival.frame.id == frame.arrival.frame.id;
  });
  if (awaited != held_back_.end()) {
    *awaited = std::move(frame);
  } else {
    held_back_.push_back(std::move(frame));
  }
  hand_on();
  if (held_back_.size() > std::size_t{2} * kMaxSlots)
    abort({"the sender does not send damaged frames again"}, Rule::checksums);
}

void ReceiverMachine::hand_on() {
  for (; !held_back_.empty() && held_back_.front().intact; held_back_.pop_front()) {
    HeldBack& oldest = held_back_.front();
    if (has(kFields)) {
      auto fields = fields_.extract(oldest.credit);
      if (!fields) return;
      oldest.arrival.frame.fields = std::move(fields.mapped());
    }
    ++frames_;
    carried_.insert({oldest.arrival.frame.id, 1});
    actions_.arrivals.push_back(std::move(oldest.arrival));
  }
  // Those of frames that came damaged.
  if (held_back_.empty())
    fields_.erase(fields_.begin(),
                  fields_.lower_bound(open_.empty() ? credits_given_ : open_.front().number));
}

void ReceiverMachine::take_fields(const Fields& fields) {
  // Which frame they are for is in doubt too, so all that are under way must come again.
  if (has(kChecksums) && fields.checksum != fields.sum())
    return lose({"a frame's fields failed their checksum"});
  if (fields.credit >= credits_given_ || fields.values.size() != declared_.size() ||
      fields_.contains(fields.credit) || fields_.size() > std::size_t{8} * kMaxSlots) {
    throw Violation(
        Rule::fields,
        fmt::format("it sent {} fields for credit {}, and each credit that was issued takes {}, once",
                    fields.values.size(), fields.credit, declared_.size()));
  }
  ++fields_received_;
  std::vector<Number>& values = fields_[fields.credit];
  for (std::size_t i = 0; i < declared_.size(); ++i)
    values.push_back(Number::from_bits(declared_[i].dtype, fields.values[i]));
  hand_on();
}

void ReceiverMachine::check_fields_sent(std::uint64_t frames) const {
  if (has(kFields) && frames > fields_received_)
    throw Violation(Rule::fields,
                    fmt::format("it has sent {} frames, and fields for {}", frames, fields_received_));
}

void ReceiverMachine::answer(std::uint64_t id, const std::string& fate) {
  if (fate.empty() || !has(kResume)) {
    to_acknowledge_.insert({id, 1});
  } else {
    send(Settled{{{id, 1}}, fate});
  }
}

void ReceiverMachine::request_stop(bool busy, TimePoint now) {
  if (!accepted() || closed() || end_) return;
  if (!stopping_) {
    stopping_ = {now, credits_used_};
    send(Stop{});
  }
  if (busy) stopping_->last_progress = now;
}

void ReceiverMachine::conclude(const Outcome& outcome) {
  if (closed() || said_totals_) return;
  const bool failed = outcome.status == Status::failed;
  if (!accepted()) {
    // A sender that is told "unavailable" tries again, which would not mend a failure.
    if (failed && !outcome.failure.bad_input) return abort(outcome.failure);
    return close_saying(failed ? Refuse{RefusalCode::stream, outcome.failure.message}
                               : Refuse{RefusalCode::unavailable, "it is shutting down"},
                        State::failed, outcome.failure);
  }
  send_lists();
  if (failed || !sender_outcome_) return abort(outcome.failure);
  said_totals_ = true;
  if (has(kResume)) return send(Totals{frames_, dropped_, duplicates_});
  close_saying(Totals{frames_ - duplicates_, dropped_, duplicates_}, State::done);
}

std::vector<std::uint32_t> ReceiverMachine::slots_in_use() const {
  std::vector<std::uint32_t> slots;
  slots.reserve(open_.size());
  for (const HeldBack& one : held_back_) {
    if (one.intact) slots.push_back(one.arrival.slot);
  }
  for (const Credit& credit : open_) slots.push_back(credit.slot);
  return slots;
}

bool ReceiverMachine::handle(const Body& body) {
  const bool flowing = accepted() && !end_;
  if (const auto* beat = std::get_if<Heartbeat>(&body)) {
    credits_claimed_ = std::max(credits_claimed_, beat->credits_used);
    check_fields_sent(beat->credits_used);
  } else if (const auto* fields = std::get_if<Fields>(&body); fields != nullptr && has(kFields)) {
    take_fields(*fields);
  } else if (const auto* gap = std::get_if<Gap>(&body); gap != nullptr && flowing) {
    take_gap(*gap);
  } else if (const auto* end = std::get_if<End>(&body); end != nullptr && flowing) {
    take_end(*end);
  } else if (const auto* back = std::get_if<ReturnCredits>(&body); back != nullptr && has(kBands)) {
    take_return(back->numbers);
  } else if (const auto* settled = std::get_if<Settled>(&body);
             settled != nullptr && flowing && has(kResume)) {
    std::ranges::for_each(settled->ids, check_ids);
    actions_.settled.push_back(*settled);
  } else if (const auto* floor = std::get_if<Floor>(&body); floor != nullptr && flowing && has(kResume)) {
    check_ids({0, floor->id});
    carried_.erase_below(floor->id);
    actions_.floors.push_back(*floor);
  } else if (const auto* account = std::get_if<Account>(&body);
             account != nullptr && flowing && has(kAccounts)) {
    check_ids({0, account->next_id});
    account_ = *account;
  } else if (const auto* bye = std::get_if<Bye>(&body); bye != nullptr && said_totals_) {
    may_be_taken_up_ = bye->may_return != 0;
    close(State::done);
  } else {
    return false;
  }
  return true;
}

void ReceiverMachine::take_gap(const Gap& gap) {
  check_ids(gap.ids);
  if (gap.ids.count == 0) return;
  dropped_ += gap.ids.count;
  actions_.gaps.push_back({gap.ids, plain_reason(gap.reason)});
  // Or the holes that gaps leave would pile up, since such a sender never names a floor.
  has(kResume) ? to_acknowledge_.insert(gap.ids) : carried_.insert(gap.ids);
}

void ReceiverMachine::take_return(Range numbers) {
  if (numbers.count > credits_given_ || numbers.first > credits_given_ - numbers.count)
    throw Violation(Rule::credits, "it returned a credit that was not issued");
  const auto first = std::ranges::lower_bound(open_, numbers.first, {}, &Credit::number);
  const auto last = std::ranges::lower_bound(open_, numbers.end(), {}, &Credit::number);
  std::for_each(first, last, [this](const Credit& credit) { returned_.push_back(credit.number); });
  open_.erase(first, last);
}

void ReceiverMachine::take_end(const End& end) {
  // A frame that is sent again can overtake the end that did not count it.
  const bool too_few = end.credits_used < credits_used_ && !has(kChecksums);
  if (too_few || end.credits_used > credits_used_ + open_.size()) {
    throw Violation(
        Rule::end,
        fmt::format("its end says {} credits were used, but {} frames came and {} credits are open",
                    end.credits_used, credits_used_, open_.size()));
  }
  if (end.status > Status::failed) throw Violation(Rule::end, "its end has an unknown status");
  check_fields_sent(end.credits_used);
  end_ = end;
  credits_claimed_ = end.credits_used;
}

void ReceiverMachine::check_totals() {
  if (!end_ || sender_outcome_ || credits_used_ < end_->credits_used || !held_back_.empty()) return;
  const std::uint64_t frames = has(kResume) ? frames_ : frames_ - duplicates_;
  if (end_->offered != frames + dropped_ || end_->dropped != dropped_) {
    abort_for(Violation(
        Rule::end,
        fmt::format("its totals are {} offered and {} dropped, but {} frames came and gaps cover {}",
                    end_->offered, end_->dropped, frames, dropped_)));
    return;
  }
  sender_outcome_ = {end_->status,
                     {(end_->status == Status::failed ? "the sender failed: " : "") + end_->reason}};
  if (has(kBands)) take_return({0, credits_given_});
}

void ReceiverMachine::act(TimePoint now) {
  send_lists();
  check_totals();
  limit_stalling(now);
  limit_stopping(now);
}

void ReceiverMachine::send_lists() {
  for (std::span<const Credit> rest = unsent_credits_; !rest.empty();) {
    const auto part = rest.first(std::min(rest.size(), kMaxListLength));
    send(Credits{{part.begin(), part.end()}});
    rest = rest.subspan(part.size());
  }
  unsent_credits_.clear();
  while (!to_acknowledge_.empty()) send(Ack{to_acknowledge_.take(kMaxListLength)});
}

void ReceiverMachine::limit_stalling(TimePoint now) {
  const bool lacks_fields = !held_back_.empty() && held_back_.front().intact;
  if (lacks_fields && fields_received_ >= credits_used_)
    return abort_for(Violation(Rule::fields, "its fields name other credits than its frames used"));
  if (credits_claimed_ <= credits_used_) frames_moved_ = now;
  if (now - frames_moved_ <= 2 * liveness().timeout()) return;
  const Failure stalled{
      fmt::format("the sender's messages arrive, but no byte of its frames has for {:g} s. Check what lies "
                  "between the hosts, such as a tunnel or a firewall, and their MTU",
                  to_seconds(2 * liveness().timeout()))};
  has(kResume) ? lose(stalled) : abort(stalled, Rule::every_byte);
}

void ReceiverMachine::limit_stopping(TimePoint now) {
  if (!stopping_ || end_) return;
  // On a slow link, one frame can take longer than is allowed here.
  if (credits_claimed_ > credits_used_)
    stopping_->last_progress = std::max(stopping_->last_progress, frames_moved_);
  if (now - stopping_->last_progress > 2 * liveness().timeout() ||
      credits_used_ - stopping_->credits_used > kMaxFramesAfterStop) {
    abort({"the sender did not end its stream when asked to stop"}, Rule::stop);
  }
}

}  // namespace framewire::protocol
