#include "pipeline/protocol/sender_machine.h"

#include <fmt/core.h>

#include "pipeline/core/limits.h"

namespace framewire::protocol {

SenderMachine::SenderMachine(const StreamInfo& stream, std::uint32_t window, std::uint64_t epoch,
                             Duration timeout, TimePoint now)
    : Machine("receiver", epoch, timeout, now),
      frame_bytes_(static_cast<std::uint32_t>(stream.format.bytes())),
      window_(window) {
  Hello hello = hello_for(stream);
  hello.window = window;
  hello.timeout_ms = liveness().timeout_ms();
  send(std::move(hello));
}

void SenderMachine::offer(FrameStamp frame, std::uint32_t source_slot) {
  waiting_.push_back({frame, source_slot});
}

void SenderMachine::skip(Range ids, std::string reason) {
  dropped_ += ids.count;
  send(Gap{ids, std::move(reason)});
}

void SenderMachine::on_written(std::uint64_t credit) {
  const auto frame = unsettled_.find(id_by_credit_.at(credit));
  id_by_credit_.erase(credit);
  frame->second.written = true;
  settle_if_done(frame);
}

void SenderMachine::end(Outcome outcome) { ending_ = std::move(outcome); }

std::vector<std::uint32_t> SenderMachine::untransmitted_slots() const {
  std::vector<std::uint32_t> slots;
  slots.reserve(waiting_.size());
  for (const Waiting& frame : waiting_) slots.push_back(frame.source_slot);
  return slots;
}

bool SenderMachine::handle(const Body& body) {
  if (std::holds_alternative<Heartbeat>(body)) return true;
  if (!accepted_) {
    if (const auto* refuse = std::get_if<Refuse>(&body)) {
      close(Failure{"the receiver refused the stream: " + refuse->reason,
                    refuse->code != RefusalCode::unavailable});
      return true;
    }
    const auto* accept = std::get_if<Accept>(&body);
    if (accept == nullptr) return false;
    if (accept->version != kVersion || accept->features != 0 || accept->slots > kMaxSlots) {
      throw Violation("its accept has a version, feature or ring size that the hello did not offer");
    }
    accepted_ = true;
    receiver_slots_ = accept->slots;
    liveness().set_peer_timeout(accept->timeout_ms);
  } else if (const auto* credits = std::get_if<Credits>(&body)) {
    take_credits(*credits);
  } else if (const auto* ack = std::get_if<Ack>(&body)) {
    take_ack(*ack);
  } else if (std::holds_alternative<Stop>(body)) {
    stop_requested_ = true;
  } else if (const auto* totals = std::get_if<Totals>(&body); totals != nullptr && end_sent_) {
    take_totals(*totals);
  } else {
    return false;
  }
  return true;
}

void SenderMachine::take_credits(const Credits& credits) {
  for (const Credit& credit : credits.credits) {
    const std::uint64_t expected = credits_used_ + credits_.size();
    if (credit.number != expected)
      throw Violation(fmt::format("credit {} came in place of {}", credit.number, expected));
    if (credit.length != frame_bytes_) {
      throw Violation(
          fmt::format("a credit is for {} bytes, and a frame has {}", credit.length, frame_bytes_));
    }
    if (credit.slot >= receiver_slots_ || credits_.size() >= receiver_slots_) {
      throw Violation(fmt::format("its credits do not fit its ring of {} slots", receiver_slots_));
    }
    credits_.push_back(credit);
  }
}

void SenderMachine::take_ack(const Ack& ack) {
  for (const Range& ids : ack.ids) {
    // Ends at the first ID that is not outstanding, so a huge range costs nothing.
    for (std::uint64_t i = 0; i < ids.count; ++i) {
      const auto frame = unsettled_.find(ids.first + i);
      if (frame == unsettled_.end() || frame->second.acknowledged) {
        throw Violation(fmt::format("it acknowledged frame {}, which is not outstanding", ids.first + i));
      }
      frame->second.acknowledged = true;
      ++acknowledged_;
      settle_if_done(frame);
    }
  }
}

void SenderMachine::take_totals(const Totals& totals) {
  if (totals.completed != credits_used_ || acknowledged_ != credits_used_ || totals.dropped != dropped_) {
    throw Violation(
        fmt::format("its totals are {} completed and {} dropped; ours are {} sent, {} acknowledged and "
                    "{} dropped",
                    totals.completed, totals.dropped, credits_used_, acknowledged_, dropped_));
  }
  // Nothing will be written over these frames now, so the link's own word on them is not needed.
  for (const auto& [id, frame] : unsettled_) actions_.delivered_slots.push_back(frame.source_slot);
  unsettled_.clear();
  close(std::nullopt);
}

void SenderMachine::settle_if_done(UnsettledById::iterator frame) {
  if (!frame->second.written || !frame->second.acknowledged) return;
  actions_.delivered_slots.push_back(frame->second.source_slot);
  unsettled_.erase(frame);
}

void SenderMachine::act(TimePoint now) {
  if (starved_since_) credit_wait_ += now - *starved_since_;
  while (!waiting_.empty() && !credits_.empty() && unsettled_.size() < window_) {
    const auto [frame, source_slot] = waiting_.front();
    const FrameHeader header{epoch(), credits_used_++, frame.id, frame.time_ns, 0, frame_bytes_, 0};
    actions_.writes.push_back({credits_.front(), header, source_slot});
    unsettled_.emplace(frame.id, Unsettled{source_slot});
    id_by_credit_.emplace(header.credit, frame.id);
    waiting_.pop_front();
    credits_.pop_front();
  }
  starved_since_ = waiting_.empty() ? std::nullopt : std::optional(now);
  if (ending_ && accepted_ && waiting_.empty() && !end_sent_) {
    end_sent_ = true;
    send(
        End{credits_used_, credits_used_ + dropped_, dropped_, 0, ending_->status, ending_->failure.message});
  }
}

}  // namespace framewire::protocol
