#include "pipeline/protocol/receiver_machine.h"

#include <fmt/core.h>

#include "pipeline/core/limits.h"
#include "pipeline/protocol/codec.h"

namespace framewire::protocol {
namespace {

/// Holes in the IDs that were never announced as gaps cost memory, so there is a limit.
constexpr std::size_t kMaxHoles = 1 << 20;
/// A sender's own rings hold fewer frames than this, so one that sends more has ignored a stop.
constexpr std::uint64_t kMaxFramesAfterStop = std::uint64_t{3} * kMaxSlots;

}  // namespace

void ReceiverMachine::accept(std::uint32_t slots) {
  accepted_ = true;
  for (std::uint32_t slot = 0; slot < slots; ++slot) free_slots_.push_back(slot);
  send(Accept{.timeout_ms = liveness().timeout_ms(), .slots = slots});
}

void ReceiverMachine::on_frame(const FrameHeader& header, TimePoint now) {
  if (closed()) return;
  if (header.epoch != epoch()) throw Violation("a frame belongs to another connection");
  if (credited_slots_.empty() || header.credit != credits_used_ ||
      (end_ && credits_used_ >= end_->credits_used)) {
    throw Violation(fmt::format("a frame used credit {}, which is not the next one issued", header.credit));
  }
  if (header.length != frame_bytes_) {
    throw Violation(fmt::format("a frame has {} bytes, and the hello said {}", header.length, frame_bytes_));
  }
  liveness().heard(now);
  if (stopping_) stopping_->last_progress = now;
  const std::uint32_t slot = credited_slots_.front();
  credited_slots_.pop_front();
  ++credits_used_;
  if (seen_.contains(header.id)) {
    ++duplicates_;
    free_slots_.push_back(slot);
  } else {
    note_ids({header.id, 1});
    actions_.arrivals.push_back({{header.id, header.time_ns}, slot});
  }
  check_totals();
}

void ReceiverMachine::on_slot_free(std::uint32_t slot) { free_slots_.push_back(slot); }

void ReceiverMachine::on_frame_done(std::uint64_t id) {
  ++completed_;
  to_acknowledge_.insert({id, 1});
}

void ReceiverMachine::request_stop(TimePoint now) {
  if (!accepted_ || stopping_ || end_) return;
  stopping_ = {now, credits_used_};
  send(Stop{});
}

void ReceiverMachine::conclude(const Outcome& outcome) {
  if (closed()) return;
  if (!accepted_) {
    const bool failed = outcome.status == Status::failed;
    close_saying(Refuse{outcome.failure.bad_input ? RefusalCode::stream : RefusalCode::unavailable,
                        failed ? outcome.failure.message : "it is shutting down"},
                 std::nullopt);
    return;
  }
  send_acks();
  if (outcome.status == Status::failed || !sender_outcome()) {
    close_saying(Abort{outcome.failure.message}, std::nullopt);
  } else {
    close_saying(Totals{completed_, dropped_, duplicates_}, std::nullopt);
  }
}

std::optional<Outcome> ReceiverMachine::sender_outcome() const {
  if (!end_ || credits_used_ < end_->credits_used) return std::nullopt;
  return Outcome{end_->status, {"the sender failed: " + end_->reason}};
}

bool ReceiverMachine::handle(const Body& body) {
  if (!stream_) {
    const auto* hello = std::get_if<Hello>(&body);
    if (hello != nullptr) take_hello(*hello);
    return hello != nullptr;
  }
  if (const auto* beat = std::get_if<Heartbeat>(&body)) {
    credits_claimed_ = std::max(credits_claimed_, beat->credits_used);
    return true;
  }
  if (!accepted_ || end_) return false;
  if (const auto* gap = std::get_if<Gap>(&body)) {
    take_gap(*gap);
  } else if (const auto* end = std::get_if<End>(&body)) {
    take_end(*end);
  } else {
    return false;
  }
  return true;
}

void ReceiverMachine::take_hello(const Hello& hello) {
  const auto refuse = [this](RefusalCode code, const std::string& reason) {
    close_saying(Refuse{code, reason}, Failure{"refused its hello: " + reason, true});
  };
  if (hello.magic != kMagic) throw Violation("its hello does not begin with 'FWIR'");
  if (hello.oldest_version > kVersion || hello.newest_version < kVersion) {
    refuse(RefusalCode::version,
           fmt::format("the sender speaks protocol versions {} to {}, and the receiver {}; "
                       "update the older end",
                       hello.oldest_version, hello.newest_version, kVersion));
    return;
  }
  liveness().set_peer_timeout(hello.timeout_ms);
  try {
    if (hello.bands != 1) throw InputError("this receiver takes whole frames from one sender, not bands");
    stream_ = stream_of(hello);
    frame_bytes_ = static_cast<std::uint32_t>(stream_->format.bytes());
  } catch (const InputError& error) {
    refuse(RefusalCode::stream, error.what());
  }
}

void ReceiverMachine::take_gap(const Gap& gap) {
  if (seen_.overlaps(gap.ids)) throw Violation("a gap covers frames that were already sent or dropped");
  note_ids(gap.ids);
  dropped_ += gap.ids.count;
  if (gap.ids.count > 0) actions_.gaps.push_back(gap);
}

void ReceiverMachine::take_end(const End& end) {
  if (end.credits_used < credits_used_ || end.credits_used - credits_used_ > credited_slots_.size()) {
    throw Violation(
        fmt::format("its end says {} credits were used, but {} frames came and {} credits are open",
                    end.credits_used, credits_used_, credited_slots_.size()));
  }
  if (end.status > Status::failed) throw Violation("its end has an unknown status");
  end_ = end;
  credits_claimed_ = end.credits_used;
  check_totals();
}

void ReceiverMachine::note_ids(Range ids) {
  if (ids.first >= kIdLimit || ids.count > kIdLimit - ids.first)
    throw Violation("frame IDs must stay below 2^63");
  seen_.insert(ids);
  if (seen_.range_count() > kMaxHoles)
    throw Violation("too many frame IDs were left out without a gap message");
}

void ReceiverMachine::check_totals() const {
  if (!end_ || credits_used_ < end_->credits_used) return;
  const std::uint64_t unique = credits_used_ - duplicates_;
  if (end_->offered != unique + dropped_ || end_->dropped != dropped_) {
    throw Violation(
        fmt::format("its totals are {} offered and {} dropped, but {} frames came and gaps cover {}",
                    end_->offered, end_->dropped, unique, dropped_));
  }
}

void ReceiverMachine::act(TimePoint now) {
  if (full_since_) credit_wait_ += now - *full_since_;
  if (!end_) send_credits();
  send_acks();
  full_since_ = accepted_ && !end_ && credited_slots_.empty() ? std::optional(now) : std::nullopt;
  limit_stalling(now);
  limit_stopping(now);
}

void ReceiverMachine::limit_stalling(TimePoint now) {
  if (credits_claimed_ <= credits_used_) frames_moved_ = now;
  if (now - frames_moved_ <= 2 * liveness().timeout()) return;
  abort(Failure{
      fmt::format("the sender's messages arrive, but no byte of its frames has for {:g} s. Check what lies "
                  "between the hosts, such as a tunnel or a firewall, and their MTU",
                  to_seconds(2 * liveness().timeout()))});
}

void ReceiverMachine::send_credits() {
  while (!free_slots_.empty()) {
    Credits message;
    while (!free_slots_.empty() && message.credits.size() < kMaxListLength) {
      Credit& credit = message.credits.emplace_back();
      credit.number = credits_used_ + credited_slots_.size();
      credit.slot = free_slots_.front();
      credit.length = frame_bytes_;
      credited_slots_.push_back(credit.slot);
      free_slots_.pop_front();
    }
    send(std::move(message));
  }
}

void ReceiverMachine::send_acks() {
  while (!to_acknowledge_.empty()) send(Ack{to_acknowledge_.take(kMaxListLength)});
}

void ReceiverMachine::limit_stopping(TimePoint now) {
  if (!stopping_ || end_) return;
  // The sender cannot be blamed while our own steps hold it up.
  if (completed_ + duplicates_ < credits_used_) stopping_->last_progress = now;
  if (now - stopping_->last_progress > 2 * liveness().timeout() ||
      credits_used_ - stopping_->credits_used > kMaxFramesAfterStop) {
    abort(Failure{"the sender did not end its stream when asked to stop"});
  }
}

}  // namespace framewire::protocol
