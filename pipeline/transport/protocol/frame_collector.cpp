#include "pipeline/transport/protocol/collector.h"

namespace framewire::protocol {
namespace {

/// The frames that a sender has counted and the receiver has not, to be shared out among unknown IDs.
class Explanations {
 public:
  Explanations(const Tally& senders, const Tally& ours) {
    for (const auto& [text, frames] : senders.dropped) {
      const std::string reason = plain_reason(text);
      const std::uint64_t more = frames - std::min(frames, ours.of(reason));
      // The counts of drops are exact, and the others only bounds.
      left_.emplace(is_withheld(reason) ? left_.end() : left_.begin(), reason, more);
    }
    left_.emplace_back("", senders.completed);
    left_.emplace_back(kMissing, kUnspecified);
  }

  Tally take(std::uint64_t frames) {
    Tally fates;
    for (auto& [reason, left] : left_) {
      const std::uint64_t share = std::min(left, frames);
      fates.add(reason, share);
      left -= share;
      frames -= share;
    }
    return fates;
  }

 private:
  std::deque<std::pair<std::string, std::uint64_t>> left_;
};

class FrameCollector final : public Collector {
 public:
  explicit FrameCollector(Duration timeout) : Collector(1, timeout) {}

  Admission judge(const Hello& hello, TimePoint now) const override {
    if (hello.bands != 1 || (hello.features & kBands) != 0) {
      return {Admission::Action::refuse,
              0,
              {RefusalCode::stream,
               "this receiver takes whole frames; give it 'senders', or remove 'band' at the sender"}};
    }
    if (!stream_) return {Admission::Action::join};
    return continues(stream_of(hello), *stream_) ? judge_return(0, hello) : judge_stranger(now);
  }

  Range region_of(std::size_t /*sender*/) const override {
    return {0, stream_ ? stream_->format.bytes() : 0};
  }

 private:
  void greet(Sender& sender, const Hello& hello, TimePoint /*now*/) override {
    if (stream_) return;
    stream_ = stream_of(hello);
    first_id_ = hello.first_id;
    sender.history = History(first_id_);
  }

  void take_over(const ResumePoint& earlier) override {
    // A sender that cannot be told what we have will send it again, and the sinks will pass over it.
    if (!senders_[0].may_return) return;
    take_floor({earlier.floor, 0, earlier.tally});
    // Until the sender names its floor, it may lack the fate of any frame above ours.
    actions_.earlier.push_back({.floor = senders_[0].history.floor(), .from_sender = true});
    // One of several receivers has little below its floor, and the sender must not deal the rest again.
    for (const Range& ids : earlier.recorded.ids.ranges()) take_settled(ids, "");
    for (const auto& [reason, dropped] : earlier.recorded.dropped) {
      for (const Range& ids : dropped.ranges()) take_settled(ids, reason);
    }
  }

  void absorb(Sender& sender, const ReceiverMachine::Actions& news, TimePoint /*now*/) override {
    for (const Arrival& damaged : news.damaged) free_slots_.push_back(damaged.slot);
    for (const Arrival& arrival : news.arrivals) take_frame(sender, arrival);
    for (const Gap& gap : news.gaps) {
      if (!sender.machine->has(kResume) && seen_.overlaps(gap.ids))
        throw Violation(Rule::ids, "a gap covers frames that were already sent or dropped");
      take_settled(gap.ids, gap.reason);
    }
    for (const Settled& settled : news.settled) {
      for (const Range& ids : settled.ids) take_settled(ids, settled.reason);
    }
    for (const Floor& floor : news.floors) take_floor(floor).from_sender = true;
    check_holes(seen_, most_runs_);
  }

  void take_frame(Sender& sender, const Arrival& arrival) {
    const std::uint64_t id = arrival.frame.id;
    if (!seen_.contains(id)) {
      if (outcome_) throw Violation(Rule::end, "it sent frames for a stream that is over");
      seen_.insert({id, 1});
      ++sender.frames;
      publish(arrival);
      return;
    }
    ++duplicates_;
    free_slots_.push_back(arrival.slot);
    sender.machine->note_duplicate();
    // Without a fate it is still in the steps, and is answered when they are done.
    const auto fate = sender.history.fate_of(id);
    if (fate && sender.machine->has(kResume)) sender.machine->send(Settled{{{id, 1}}, *fate});
  }

  void take_settled(Range ids, const std::string& fate) {
    for (const Range& part : seen_.missing_from(ids)) {
      seen_.insert(part);
      senders_[0].history.note(part, fate);
      if (fate.empty()) {
        if (actions_.earlier.empty()) actions_.earlier.emplace_back();
        actions_.earlier.back().tally.completed += part.count;
      } else {
        actions_.gaps.push_back({part, fate});
      }
    }
  }

  ResumePoint& take_floor(const Floor& floor) {
    History& history = senders_[0].history;
    Tally news = history.merge(floor);
    seen_.insert({first_id_, history.floor() - first_id_});
    return actions_.earlier.emplace_back(ResumePoint{history.floor(), std::move(news)});
  }

  RangeSet frames_under_way(const Sender& sender) const override {
    RangeSet ids;
    for (const Range& seen : under_way_ > 0 ? seen_.ranges() : std::vector<Range>()) {
      for (const Range& open : sender.history.known().missing_from(seen)) ids.insert(open);
    }
    return ids;
  }

  void reclaim(Sender& sender) override {
    for (const std::uint32_t slot : sender.machine->slots_in_use()) free_slots_.push_back(slot);
  }

  void answer(std::uint64_t id, const std::string& fate, TimePoint /*now*/) override {
    Sender& sender = senders_[0];
    const bool answered = sender.history.knows(id);
    sender.history.note({id, 1}, fate);
    // One that came on an earlier connection is on its way again, and is answered as a duplicate.
    if (!answered && sender.machine && sender.machine->carried(id)) sender.machine->answer(id, fate);
  }

  void act(TimePoint /*now*/) override {
    Sender& sender = senders_[0];
    for (; sender.machine && sender.machine->wants_credits() && !free_slots_.empty();
         free_slots_.pop_front()) {
      sender.machine->give_credit(free_slots_.front());
    }
    if (outcome_) return;
    if (sender.outcome) {
      outcome_ = sender.outcome;
    } else if (sender.machine && sender.machine->state() == Machine::State::failed) {
      outcome_ = {Status::failed, sender.machine->failure()};
    } else if (!sender.machine && !sender.may_return) {
      outcome_ = {Status::failed, sender.failure};
    }
    if (outcome_ && stream_ && !stream_->attributes.contains(kDealtAttribute)) account_for_the_rest(sender);
  }

  /// At the stream's end, gives a fate to each ID of which nothing was heard.
  void account_for_the_rest(Sender& sender) {
    std::optional<std::uint64_t> end = promised_end(sender);
    if (!sender.account && (end || !stream_.value().resumable)) end = std::max(end.value_or(0), seen_.end());
    if (!end && !sender.account) return;
    History& history = sender.history;
    Explanations reasons(sender.account.value_or(Account{}).unsent, history.tally());
    const Tally unheard = reasons.take(history.uncounted());
    history.count_below_floor(unheard);
    actions_.earlier.push_back({.floor = history.floor(), .tally = unheard, .next_id = end.value_or(0)});
    for (Range hole : seen_.missing_from({first_id_, std::max(end.value_or(0), first_id_) - first_id_})) {
      const Tally fates = reasons.take(hole.count);
      take_settled({std::exchange(hole.first, hole.first + fates.completed), fates.completed}, "");
      for (const auto& [reason, frames] : fates.dropped)
        take_settled({std::exchange(hole.first, hole.first + frames), frames}, reason);
    }
  }

  std::uint64_t first_id_ = 0;
  /// Handed on, dropped, or settled elsewhere.
  RangeSet seen_;
};

}  // namespace

std::unique_ptr<Collector> make_frame_collector(Duration timeout) {
  return std::make_unique<FrameCollector>(timeout);
}

}  // namespace framewire::protocol
