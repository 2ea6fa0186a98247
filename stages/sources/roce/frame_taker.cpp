#include "stages/sources/roce/frame_taker.h"

#include <algorithm>

#include "stages/drop_reasons.h"

namespace framewire::roce {
namespace {

/// For how long a held frame waits for the next notice, before the sender is taken to have paused.
constexpr std::chrono::milliseconds kQuietTime(100);
constexpr std::uint64_t kNanosecondsPerSecond = 1'000'000'000;

std::int64_t time_in(const TrailerLayout& layout, std::span<const std::byte> trailer,
                     std::int64_t otherwise) {
  if (!layout.seconds && !layout.nanoseconds) return otherwise;
  const auto read = [&](const std::optional<Range>& field) {
    return field ? layout.read(trailer, *field) : 0;
  };
  return static_cast<std::int64_t>((read(layout.seconds) * kNanosecondsPerSecond + read(layout.nanoseconds)) &
                                   INT64_MAX);
}

}  // namespace

FrameTaker::FrameTaker(const Layout& layout, Landing& landing, Unloader& unloader, Intake& intake,
                       Numbering& numbering)
    : layout_(layout),
      landing_(landing),
      unloader_(unloader),
      intake_(intake),
      numbering_(numbering),
      slots_(layout.slots) {
  for (std::int64_t turn = 0; layout.uses_marks() && turn < slots_; ++turn) {
    unloader.set_marks(landing.slot_of(turn));
    marked_for_.push_back(turn);
  }
}

bool FrameTaker::work() {
  const bool heard = listen();
  shed_overwritten();
  return (has_backlog() && visit(true)) || prove_by_silence() || heard;
}

void FrameTaker::finish() {
  listen();
  const std::int64_t last = newest_;
  for (shed_overwritten(); has_backlog() && waiting_.front().notice.turn <= last; shed_overwritten())
    visit(false);
  for (const TimePoint until = deadline(); !held_.empty() && Clock::now() < until; listen())
    intake_.wait(std::min(until, Clock::now() + std::chrono::milliseconds(1)));
  prove_by_silence();
  while (!held_.empty()) settle_held(false);
}

/// Whether a sender that is at the turn `sender` has yet to come round to the slot of `turn`. There is a slot
/// to spare, as a notice and the bytes that follow it take different ways through PCIe.
bool FrameTaker::is_clear_of(std::int64_t turn, std::int64_t sender) const {
  return sender + 1 < turn + slots_;
}

bool FrameTaker::listen() {
  heard_.clear();
  landing_.collect(heard_);
  if (heard_.empty()) return false;
  while (!held_.empty()) settle_held(is_clear_of(held_.front().notice.turn, heard_.front().turn));
  for (const Notice& notice : heard_) queue(notice);
  return true;
}

void FrameTaker::queue(const Notice& notice) {
  // What a frame without a notice has left in its slot would fill the holes of the next.
  if (layout_.uses_marks()) {
    for (std::int64_t turn = std::max(newest_, notice.turn - slots_) + 1; turn < notice.turn; ++turn)
      waiting_.push_back({{.turn = turn, .has_frame = false}, false});
  }
  waiting_.push_back({notice});
  newest_ = notice.turn;
}

void FrameTaker::shed_overwritten() {
  while (!held_.empty() && !is_clear_of(held_.front().notice.turn, newest_ + 1)) settle_held(false);
  while (has_backlog() && waiting_.front().notice.turn + slots_ <= newest_)
    settle({take_turn().notice, kRoceOverrun});
}

FrameTaker::Turn FrameTaker::take_turn() {
  const Turn turn = waiting_.front();
  waiting_.pop_front();
  if (turn.took_receive) landing_.release();
  return turn;
}

bool FrameTaker::visit(bool may_wait) {
  Verdict verdict{waiting_.front().notice};
  const std::int64_t turn = verdict.notice.turn;
  if (layout_.uses_marks() && (marked_for(turn) != turn || !is_clear_of(turn, newest_ + 1))) {
    verdict.reason = kRoceOverrun;
  } else if (verdict.notice.is_short) {
    verdict.reason = kRoceIncomplete;
  } else if (verdict.notice.has_frame) {
    verdict.slot = intake_.take_slot();
    // A UC sender does not wait, so frames are given up while those behind them can still be saved.
    const bool has_time = layout_.reliable || newest_ - turn < std::max<std::int64_t>(1, slots_ / 2 - 1);
    if (!verdict.slot && may_wait && has_time) return false;
    if (!verdict.slot) verdict.reason = kNoFreeSlot;
  }
  busy_.begin();
  if (verdict.slot) {
    judge(verdict);
  } else if (layout_.uses_marks()) {
    unloader_.set_marks(landing_.slot_of(turn));
  }
  busy_.end();
  // The slot's receive is posted only after this look, so that a sender that waits for it gives the proof.
  listen();
  take_turn();
  landing_.post_receives();
  verdict.was_close = !layout_.by_send && !layout_.reliable && newest_ + 1 >= turn + slots_;
  if (verdict.slot && verdict.reason != nullptr && verdict.was_close) verdict.reason = kRoceOverrun;
  if (layout_.uses_marks()) {
    held_.push_back(verdict);
    quiet_at_ = Clock::now() + kQuietTime;
  } else {
    settle(verdict);
  }
  return true;
}

void FrameTaker::judge(Verdict& verdict) {
  Notice& notice = verdict.notice;
  const TrailerLayout& trailer = layout_.trailer;
  const Findings found =
      unloader_.unload(landing_.slot_of(notice.turn), intake_.ring().slot(verdict.slot.value()));
  ++copies_;
  const auto read = [&](Range field) { return trailer.read(found.trailer, field); };
  const bool wrong_crc =
      layout_.checks_crc && read(trailer.crc.value()) != (trailer.jamcrc ? ~found.crc : found.crc);
  crc_failures_ += wrong_crc ? 1 : 0;
  if (found.trailer_changed) {
    verdict.reason = kRoceOverrun;
  } else if (wrong_crc || found.has_mark ||
             (trailer.length && read(*trailer.length) != layout_.frame_bytes)) {
    verdict.reason = kRoceIncomplete;
  } else if (trailer.count && notice.count) {
    const std::int64_t step =
        counter_step(*notice.count, read(*trailer.count),
                     std::min(layout_.count_bits.value().count, 8 * trailer.count->count));
    if (step != 0) verdict.reason = step > 0 ? kRoceOverrun : kRoceStale;
  } else if (trailer.count) {
    verdict.count = read(*trailer.count);
  }
  notice.time_ns = time_in(trailer, found.trailer, notice.time_ns);
}

/// To come round to a held slot, the sender must first write those between. On UC, any one of them may be
/// lost whole, so a trace in any denies the proof. RC loses nothing, and the last of them tells.
bool FrameTaker::prove_by_silence() {
  if (held_.empty() || Clock::now() < quiet_at_) return false;
  quiet_at_ = Clock::now() + kQuietTime;
  const std::int64_t last = held_.front().notice.turn + slots_ - 1;
  landing_.make_visible();
  for (std::int64_t witness = layout_.reliable ? last : std::min(newest_ + 1, last); witness <= last;
       ++witness) {
    if (marked_for(witness) != witness || !unloader_.has_all_marks(landing_.slot_of(witness))) return false;
    // A notice that has come meanwhile is the better proof.
    if (listen()) return true;
  }
  while (!held_.empty()) settle_held(true);
  return true;
}

void FrameTaker::settle_held(bool in_time) {
  Verdict verdict = held_.front();
  held_.pop_front();
  if (in_time) marked_for(verdict.notice.turn) = verdict.notice.turn + slots_;
  if (!in_time && verdict.slot) verdict.reason = kRoceOverrun;
  settle(verdict);
}

void FrameTaker::settle(const Verdict& verdict) {
  if (verdict.notice.has_frame) numbering_.settle(verdict);
}

}  // namespace framewire::roce
